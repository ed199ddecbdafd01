//! A bearer token, and the failure to get one.

/// It is a secret, which is why this type has no `Debug`. Its times are Unix milliseconds.
#[derive(Clone)]
pub(crate) struct Token {
    pub value: String,
    pub expires_at: i64,
    pub renew_at: i64,
}

impl Token {
    /// A Kafka client logs in again at 90% of a token's remaining life, and must have the next one by then.
    pub fn new(value: String, issued_at: i64, expires_at: i64) -> Self {
        Self { value, expires_at, renew_at: issued_at + (expires_at - issued_at) / 2 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("cannot get a token from {url}: {cause}")]
    Issuer { url: String, cause: String },
    #[error("cannot get AWS credentials: {cause}")]
    Aws { cause: String },
}
