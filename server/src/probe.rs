//! Asks a running gate whether it is ready, for an image that has no other HTTP client.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use dropgate_config::HttpSettings;
use serde_json::Value;
use ureq::tls::{TlsConfig, TlsProvider};

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("no gate answers at {address}: {cause}")]
    NoAnswer { address: SocketAddr, cause: ureq::Error },
    #[error("what answers at {address} is no gate")]
    NotAGate { address: SocketAddr },
}

/// The health of the gate with these settings on this machine.
pub fn ask_health(settings: &HttpSettings) -> Result<Value, ProbeError> {
    let mut address = settings.listen;
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    // The certificate is for the gate's public name, and the request holds no secret.
    let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).disable_verification(true).build();
    let agent =
        ureq::Agent::config_builder().proxy(None).tls_config(tls).timeout_global(Some(TIMEOUT)).build().new_agent();
    let scheme = if settings.tls.is_some() { "https" } else { "http" };
    let no_answer = |cause| ProbeError::NoAnswer { address, cause };
    let mut response = agent.get(format!("{scheme}://{address}/healthz")).call().map_err(no_answer)?;
    let body = response.body_mut().read_to_vec().map_err(no_answer)?;
    serde_json::from_slice(&body).map_err(|_| ProbeError::NotAGate { address })
}
