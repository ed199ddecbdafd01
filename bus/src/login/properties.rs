//! The Kafka properties that ask for a login with tokens. Dropgate gets the tokens, so librdkafka never sees these.

use chrono::Utc;
use dropgate_config::{OAuthClient, is_http_url};
use rdkafka::ClientConfig;

use super::token::{LoginError, Token};
use super::{aws_credentials, msk, oidc};

const MECHANISM: &str = "sasl.mechanism";
const METHOD: &str = "sasl.oauthbearer.method";
const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const CA_FILE: &str = "https.ca.location";
const REGION: &str = "sasl.aws.region";

/// It holds a secret, which is why this type has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Login {
    Oidc { client: OAuthClient, extensions: Vec<(String, String)> },
    MskIam { region: String },
}

impl Login {
    pub const PROPERTIES: [&str; 8] = [METHOD, TOKEN_URL, CLIENT_ID, CLIENT_SECRET, SCOPE, EXTENSIONS, CA_FILE, REGION];

    /// Takes the login's properties out of `settings`. An `Err` is the rest of a sentence about the `[kafka]` table.
    pub fn take_from(settings: &mut ClientConfig) -> Result<Option<Self>, String> {
        let mechanism = settings.get(MECHANISM).unwrap_or_default().to_ascii_uppercase();
        let has_own_tokens = settings.get("enable.sasl.oauthbearer.unsecure.jwt") == Some("true");
        let login = match mechanism.as_str() {
            "OAUTHBEARER" if !has_own_tokens => Self::oidc(settings)?,
            "AWS_MSK_IAM" => Self::msk_iam(settings)?,
            _ => {
                return match Self::PROPERTIES.into_iter().find(|key| settings.get(key).is_some()) {
                    Some(key) => {
                        Err(format!("has `{key}`, which needs `{MECHANISM}` to be OAUTHBEARER or AWS_MSK_IAM"))
                    }
                    None => Ok(None),
                };
            }
        };
        if !settings.get("security.protocol").is_some_and(|name| name.to_ascii_uppercase().starts_with("SASL_")) {
            return Err(format!("needs `security.protocol` to be SASL_SSL for {mechanism}"));
        }
        settings.set(MECHANISM, "OAUTHBEARER");
        for key in Self::PROPERTIES {
            settings.remove(key);
        }
        Ok(Some(login))
    }

    fn oidc(settings: &ClientConfig) -> Result<Self, String> {
        let required = |key: &str| {
            let value = settings.get(key).filter(|value| !value.is_empty());
            value.map(String::from).ok_or(format!("needs `{key}` for OAUTHBEARER"))
        };
        let client = OAuthClient {
            token_url: required(TOKEN_URL)?,
            id: required(CLIENT_ID)?,
            secret: required(CLIENT_SECRET)?,
            scope: settings.get(SCOPE).map(Into::into),
            ca_file: settings.get(CA_FILE).map(Into::into),
        };
        if !is_http_url(&client.token_url) {
            return Err(format!("needs `{TOKEN_URL}` to be an https:// address without a user or password"));
        }
        if settings.get(METHOD).is_some_and(|method| !method.eq_ignore_ascii_case("oidc")) {
            return Err(format!("needs `{METHOD}` to be oidc, or left out"));
        }
        let pairs = settings.get(EXTENSIONS).unwrap_or_default().split(',').filter(|pair| !pair.trim().is_empty());
        let extensions = pairs.map(|pair| {
            let (name, value) = pair.trim().split_once('=')?;
            let is_name = !name.is_empty() && name != "auth" && name.bytes().all(|byte| byte.is_ascii_alphabetic());
            (is_name && value.bytes().all(|byte| byte.is_ascii_graphic())).then(|| (name.into(), value.into()))
        });
        let extensions = extensions.collect::<Option<_>>();
        let extensions = extensions.ok_or(format!("needs `{EXTENSIONS}` in the form name=value,name=value"))?;
        Ok(Self::Oidc { client, extensions })
    }

    fn msk_iam(settings: &ClientConfig) -> Result<Self, String> {
        let region = settings.get(REGION).or_else(|| msk::region_of(settings.get("bootstrap.servers")?));
        let region = region.map(String::from).or_else(|| std::env::var("AWS_REGION").ok());
        Ok(Self::MskIam { region: region.ok_or(format!("needs `{REGION}`, since the brokers' names have no region"))? })
    }

    /// The SASL extensions that go with each token.
    pub fn extensions(&self) -> &[(String, String)] {
        if let Self::Oidc { extensions, .. } = self { extensions } else { &[] }
    }

    pub fn request_token(&self) -> Result<Token, LoginError> {
        match self {
            Self::Oidc { client, .. } => oidc::request_token(client),
            Self::MskIam { region } => Ok(msk::token(&aws_credentials::find()?, region, Utc::now())),
        }
    }
}
