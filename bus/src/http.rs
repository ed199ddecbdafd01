//! The HTTP client for registries and token issuers.

use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::TlsConfig;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A client for requests to the host of `url`. An error status is an ordinary response.
pub(crate) fn agent(url: &str, tls: TlsConfig) -> ureq::Agent {
    // A proxy from the environment cannot reach this machine's loopback, or its cloud's link-local addresses.
    let is_local = |host: &str| matches!(host, "localhost" | "127.0.0.1" | "[::1]") || host.starts_with("169.254.");
    let is_direct = url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(is_local));
    let settings = ureq::Agent::config_builder().proxy(ureq::Proxy::try_from_env().filter(|_| !is_direct));
    settings.tls_config(tls).timeout_global(Some(TIMEOUT)).http_status_as_error(false).build().into()
}
