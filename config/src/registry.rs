//! The `[registry]` table.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider, parse_pem};

use crate::section::Section;

/// The settings of a registry over HTTP. They hold a secret, which is why this type has no `Debug`.
#[derive(Clone)]
pub struct RegistrySettings {
    pub url: String,
    pub authorization: Option<String>,
    pub tls: TlsConfig,
}

impl RegistrySettings {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), authorization: None, tls: tls(RootCerts::PlatformVerifier, None) }
    }

    pub(crate) fn parse(mut section: Section<'_>, folder: &Path) -> Option<Self> {
        let has_settings = !section.is_empty();
        let has_url = section.has("url");
        let url = section.take_parsed(
            "url",
            "must be an http:// or https:// address without a user or password, such as \"http://localhost:8081\"",
            |text| {
                let uri: Uri = text.parse().ok()?;
                (matches!(uri.scheme_str()?, "http" | "https") && !uri.authority()?.as_str().contains('@'))
                    .then(|| text.trim_end_matches('/').to_owned())
            },
        );
        if has_settings && !has_url {
            section.problem("url", "is missing, so the other settings would be ignored");
        }
        let authorization = authorization(&mut section);
        let [roots, chain] =
            ["ca_file", "cert_file"].map(|key| read(&mut section, key, folder, "certificate", certificates));
        let key = read(&mut section, "key_file", folder, "unencrypted PKCS #8 key", |pem| {
            PrivateKey::from_pem(pem).ok().filter(|_| String::from_utf8_lossy(pem).contains("BEGIN PRIVATE KEY"))
        });
        if chain.is_some() != key.is_some() {
            section.problem("cert_file", "and `key_file` go together");
        }
        let url = url?;
        if url.starts_with("http:") && (roots.is_some() || chain.is_some()) {
            section.problem("url", "must start with https://, or the certificates would be ignored");
        }
        let roots = roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots));
        let identity = chain.zip(key).map(|(chain, key)| ClientCert::new_with_certs(&chain, key));
        Some(Self { url, authorization, tls: tls(roots, identity) })
    }
}

fn tls(roots: RootCerts, identity: Option<ClientCert>) -> TlsConfig {
    TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).client_cert(identity).build()
}

fn authorization(section: &mut Section<'_>) -> Option<String> {
    match ["username", "password", "token"].map(|key| section.take::<String>(key)) {
        [Some(user), Some(password), None] => Some(format!("Basic {}", BASE64.encode(format!("{user}:{password}")))),
        [None, None, Some(token)] => Some(format!("Bearer {}", token.trim())),
        [None, None, None] => None,
        _ => {
            section.problem("username", "goes with `password`, and neither goes with `token`");
            None
        }
    }
}

fn certificates(pem: &[u8]) -> Option<Vec<Certificate<'static>>> {
    let all =
        parse_pem(pem).flatten().filter_map(|item| if let PemItem::Certificate(one) = item { Some(one) } else { None });
    Some(Vec::from_iter(all)).filter(|all| !all.is_empty())
}

fn read<T>(
    section: &mut Section<'_>,
    key: &'static str,
    folder: &Path,
    what: &str,
    parse: impl FnOnce(&[u8]) -> Option<T>,
) -> Option<T> {
    let pem =
        std::fs::read(folder.join(section.take::<String>(key)?)).map_err(|error| format!("cannot be read: {error}"));
    let parsed = pem.and_then(|pem| parse(&pem).ok_or(format!("holds no {what} in PEM")));
    parsed.map_err(|problem| section.problem(key, problem)).ok()
}
