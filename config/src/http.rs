//! The `[http]` table.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use crate::Scope;
use crate::section::Section;

#[derive(Clone)]
pub struct HttpSettings {
    pub listen: SocketAddr,
    /// Only a gate reads them.
    pub tokens: Vec<HttpToken>,
    pub tls: Option<TlsFiles>,
    pub max_body_bytes: usize,
}

#[derive(Clone)]
pub struct HttpToken {
    pub secret: String,
    pub holder: Holder,
}

/// The kind of caller that a token belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// It may use the HTTP door, MCP and the built-in registry. With an `agent`, it may publish only as that one.
    Producer { agent: Option<String> },
    /// It may use everything. Its `name` goes into the ledger.
    Operator { name: Option<String> },
}

impl Holder {
    /// The only agent as which it may publish.
    pub fn bound_agent(self) -> Option<String> {
        if let Self::Producer { agent } = self { agent } else { None }
    }
}

/// The gate's certificate chain and its key, in PEM.
#[derive(Clone)]
pub struct TlsFiles {
    pub certificates: PathBuf,
    pub key: PathBuf,
}

impl HttpSettings {
    pub(crate) fn parse(mut section: Section<'_>, folder: &Path, scope: Scope) -> Self {
        let resolve = |text: &str| text.to_socket_addrs().ok()?.next();
        let listen =
            section.take_parsed("listen", "must be an address and a port, such as \"127.0.0.1:9470\"", resolve);
        if scope != Scope::Serving {
            for key in ["producer_token", "operator_token", "producer", "operator"] {
                section.ignore(key);
            }
        }
        let tokens = tokens(&mut section);
        let [certificates, key] =
            ["cert_file", "key_file"].map(|key| section.take::<String>(key).map(|file| folder.join(file)));
        if certificates.is_some() != key.is_some() {
            section.problem("cert_file", "and `key_file` go together");
        }
        let tls = certificates.zip(key).map(|(certificates, key)| TlsFiles { certificates, key });
        let max_body_bytes = section.take("max_body_bytes").unwrap_or(16 << 20);
        if !(1..=1 << 30).contains(&max_body_bytes) {
            section.problem("max_body_bytes", "must be between 1 and 1073741824");
        }
        let listen = listen.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 9470)));
        Self { listen, tokens, tls, max_body_bytes }
    }
}

fn tokens(section: &mut Section<'_>) -> Vec<HttpToken> {
    let mut tokens = Vec::new();
    add_token(&mut tokens, section, "producer_token", Holder::Producer { agent: None });
    add_token(&mut tokens, section, "operator_token", Holder::Operator { name: None });
    for mut producer in section.sections("producer") {
        let agent = holders_name(&mut producer, "agent");
        add_token(&mut tokens, &mut producer, "token", Holder::Producer { agent });
    }
    for mut operator in section.sections("operator") {
        let name = holders_name(&mut operator, "name");
        add_token(&mut tokens, &mut operator, "token", Holder::Operator { name });
    }
    tokens
}

fn holders_name(section: &mut Section<'_>, key: &'static str) -> Option<String> {
    for key in [key, "token"].into_iter().filter(|key| !section.has(key)) {
        section.problem(key, "is missing");
    }
    let is_name = |text: &str| (1..=200).contains(&text.len()) && !text.contains(char::is_control);
    section.take_parsed(key, "must be one line of 1 to 200 bytes", |text| is_name(text).then(|| text.into()))
}

fn add_token(tokens: &mut Vec<HttpToken>, section: &mut Section<'_>, key: &'static str, holder: Holder) {
    // A secret from a file often ends with a line break.
    let secret = section.take_parsed(key, "must be 16 or more ASCII characters, without spaces", |text| {
        let token = text.trim();
        (token.len() >= 16 && token.bytes().all(|byte| byte.is_ascii_graphic())).then(|| token.to_owned())
    });
    let Some(secret) = secret else { return };
    if tokens.iter().any(|other| other.secret == secret) {
        section.problem(key, "must differ from the other tokens, or each holder could act as the other");
    }
    tokens.push(HttpToken { secret, holder });
}
