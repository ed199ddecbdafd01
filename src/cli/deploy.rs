//! The options of `gate` and `doctor`.

use std::net::SocketAddr;

use clap::Args;
use dropgate_gate::StartFrom;

#[derive(Args)]
pub struct DoctorArgs {
    /// The gate's principal [default: whoever alone may write to the sink; in printed commands, User:dropgate]
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal)]
    pub gate: Option<String>,
    /// An agent that publishes. This and the next three can be repeated
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-producer")]
    pub producer: Vec<String>,
    /// An agent that reads the sink
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-reader")]
    pub reader: Vec<String>,
    /// An agent that runs a stage
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-stage")]
    pub stage: Vec<String>,
    /// Whoever works on dead letters, backtests and audits
    #[arg(long, value_name = "PRINCIPAL", value_parser = principal, default_value = "User:dropgate-operator")]
    pub operator: Vec<String>,
    /// Check nothing, and print the ACL commands as a script
    #[arg(long)]
    pub acls: bool,
    /// Check nothing, and print a script that creates the topics which are missing
    #[arg(long, conflicts_with = "acls")]
    pub topics: bool,
}

fn principal(text: &str) -> Result<String, &'static str> {
    let has_type = text.split_once(':').is_some_and(|(kind, name)| !kind.is_empty() && !name.is_empty());
    if has_type { Ok(text.into()) } else { Err("write it as Kafka does, such as User:gate") }
}

#[derive(Args)]
pub struct GateArgs {
    /// Unique among running gates, and the same after a restart [default: the host name and the listen port]
    #[arg(long, value_parser = plain_id)]
    pub id: Option<String>,
    /// The HTTP address, in place of the config's
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// Where to go on in partitions for which the gate has asked: `resume` (after the last record that was forwarded or, failing that, observed),
    /// `earliest`, `latest`, or TOPIC/PARTITION/OFFSET. It moves no other partition
    #[arg(long, value_name = "WHERE", value_delimiter = ',')]
    pub start_from: Vec<StartFrom>,
}

pub(super) fn plain_id(text: &str) -> Result<String, &'static str> {
    let is_legal = (1..=100).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_legal { Ok(text.into()) } else { Err("use 1 to 100 letters, digits, dots, hyphens or underscores") }
}
