//! The TLS settings of HTTP clients.

use ureq::tls::{Certificate, ClientCert, PemItem, RootCerts, TlsConfig, TlsProvider, parse_pem};

/// It trusts the system's roots, and shows no certificate.
pub fn system_tls() -> TlsConfig {
    client_tls(None, None)
}

pub(crate) fn client_tls(roots: Option<Vec<Certificate<'static>>>, identity: Option<ClientCert>) -> TlsConfig {
    let roots = roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots));
    TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).client_cert(identity).build()
}

/// `None` if there is none.
pub(crate) fn certificates(pem: &[u8]) -> Option<Vec<Certificate<'static>>> {
    let all =
        parse_pem(pem).flatten().filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None });
    Some(Vec::from_iter(all)).filter(|all| !all.is_empty())
}
