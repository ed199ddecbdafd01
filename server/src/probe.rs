//! Asks a running gate whether it is ready, for an image that has no other HTTP client.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("no gate answers at {address}: {cause}")]
    NoAnswer { address: SocketAddr, cause: ureq::Error },
    #[error("what answers at {address} is no gate")]
    NotAGate { address: SocketAddr },
}

/// The health of the gate that listens on `address` on this machine.
pub fn ask_health(mut address: SocketAddr) -> Result<Value, ProbeError> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).timeout_global(Some(TIMEOUT)).build());
    let no_answer = |cause| ProbeError::NoAnswer { address, cause };
    let mut response = agent.get(format!("http://{address}/healthz")).call().map_err(no_answer)?;
    let body = response.body_mut().read_to_vec().map_err(no_answer)?;
    serde_json::from_slice(&body).map_err(|_| ProbeError::NotAGate { address })
}
