//! The `[registry]` table.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use ureq::tls::{ClientCert, PrivateKey, TlsConfig};

use crate::oauth::{OAuthClient, is_http_url};
use crate::section::Section;
use crate::tls::{certificates, client_tls, system_tls};

/// The settings that Confluent Cloud needs beside an OAuth token, each with its header.
const HEADER_SETTINGS: [(&str, &str); 2] =
    [("logical_cluster", "target-sr-cluster"), ("identity_pool_id", "confluent-identity-pool-id")];

/// The settings of a registry over HTTP. They hold a secret, which is why this type has no `Debug`.
#[derive(Clone)]
pub struct RegistrySettings {
    /// The addresses of its nodes. There is at least one.
    pub urls: Vec<String>,
    pub login: Option<RegistryLogin>,
    /// The headers that go with each request.
    pub headers: Vec<(&'static str, String)>,
    pub tls: TlsConfig,
}

#[derive(Clone)]
pub enum RegistryLogin {
    Fixed { authorization: String },
    OAuth(OAuthClient),
}

impl RegistrySettings {
    pub fn at(url: &str) -> Self {
        Self { urls: vec![url.into()], login: None, headers: Vec::new(), tls: system_tls() }
    }

    pub(crate) fn parse(mut section: Section<'_>, folder: &Path) -> Option<Self> {
        if !section.is_empty() && !section.has("url") {
            section.problem("url", "is missing, so the other settings would be ignored");
        }
        let urls = urls(&mut section);
        let login = login(&mut section, folder);
        let headers =
            HEADER_SETTINGS.into_iter().filter_map(|(key, header)| Some((header, section.take(key)?))).collect();
        let [roots, chain] =
            ["ca_file", "cert_file"].map(|key| read(&mut section, key, folder, "certificate", certificates));
        let key = read(&mut section, "key_file", folder, "unencrypted PKCS #8 key", |pem| {
            PrivateKey::from_pem(pem).ok().filter(|_| String::from_utf8_lossy(pem).contains("BEGIN PRIVATE KEY"))
        });
        if chain.is_some() != key.is_some() {
            section.problem("cert_file", "and `key_file` go together");
        }
        let urls = urls?;
        if urls.iter().any(|url| url.starts_with("http:")) && (roots.is_some() || chain.is_some()) {
            section.problem("url", "must start with https://, or the certificates would be ignored");
        }
        let identity = chain.zip(key).map(|(chain, key)| ClientCert::new_with_certs(&chain, key));
        Some(Self { urls, login, headers, tls: client_tls(roots, identity) })
    }
}

fn urls(section: &mut Section<'_>) -> Option<Vec<String>> {
    let urls = section.take_list("url")?;
    if !urls.iter().all(|url| is_http_url(url)) {
        let needs = "must be an http:// or https:// address without a user or password, such as \"http://localhost:8081\", or a list of them";
        section.problem("url", needs);
        return None;
    }
    Some(urls.iter().map(|url| url.trim_end_matches('/').into()).collect())
}

fn login(section: &mut Section<'_>, folder: &Path) -> Option<RegistryLogin> {
    let fixed = authorization(section).map(|authorization| RegistryLogin::Fixed { authorization });
    let oauth = OAuthClient::parse(section.section("oauth"), folder).map(RegistryLogin::OAuth);
    if fixed.is_some() && oauth.is_some() {
        section.problem("oauth", "goes with neither `username` nor `token`");
    }
    fixed.or(oauth)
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
