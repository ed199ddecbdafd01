//! A client of an OAuth issuer, for Kafka or for a registry.

use std::path::{Path, PathBuf};

use ureq::http::Uri;
use ureq::tls::TlsConfig;

use crate::section::Section;
use crate::tls::{certificates, client_tls, system_tls};

/// It holds a secret, which is why this type has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub struct OAuthClient {
    pub token_url: String,
    pub id: String,
    pub secret: String,
    pub scope: Option<String>,
    /// The roots for the issuer, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

impl OAuthClient {
    /// `None` for a table that is empty or wrong.
    pub(crate) fn parse(mut section: Section<'_>, folder: &Path) -> Option<Self> {
        if section.is_empty() {
            return None;
        }
        for key in ["token_url", "client_id", "client_secret"].into_iter().filter(|key| !section.has(key)) {
            section.problem(key, "is missing");
        }
        let needs = "must be an https:// address without a user or password";
        let token_url = section.take_parsed("token_url", needs, |text| is_http_url(text).then(|| text.into()));
        let [id, secret, scope, ca_file] =
            ["client_id", "client_secret", "scope", "ca_file"].map(|key| section.take::<String>(key));
        let ca_file = ca_file.map(|file| folder.join(file));
        let client = Self { token_url: token_url?, id: id?, secret: secret?, scope, ca_file };
        if client.secret.is_empty() {
            section.problem("client_secret", "is empty");
        }
        if let Err(problem) = client.tls() {
            section.problem("ca_file", format!("cannot be used: {problem}"));
        }
        Some(client)
    }

    /// Reads the roots anew.
    pub fn tls(&self) -> Result<TlsConfig, String> {
        let Some(file) = &self.ca_file else { return Ok(system_tls()) };
        let pem = std::fs::read(file).map_err(|error| format!("{}: {error}", file.display()))?;
        let roots = certificates(&pem).ok_or(format!("{} holds no certificate in PEM", file.display()))?;
        Ok(client_tls(Some(roots), None))
    }
}

/// Whether this is an HTTP or HTTPS address with no user or password, which would show in messages.
pub fn is_http_url(text: &str) -> bool {
    text.parse::<Uri>().is_ok_and(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
    })
}
