//! Asks a running gate whether it is ready, for an image that has no other HTTP client.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde_json::Value;

/// The health of the gate that listens on `address` on this machine.
pub fn ask_health(mut address: SocketAddr) -> Result<Value, String> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let agent = ureq::Agent::from(
        ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(5))).build(),
    );
    let answer =
        agent.get(format!("http://{address}/healthz")).call().and_then(|mut answer| answer.body_mut().read_to_vec());
    let answer = answer.map_err(|error| format!("no gate answers at {address}: {error}"))?;
    serde_json::from_slice(&answer).map_err(|_| format!("what answers at {address} is no gate"))
}
