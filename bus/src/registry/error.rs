//! The ways in which a registry can fail to give a usable answer. None of them says anything about a record.

use dropgate_records::published::IdConflict;

use crate::BusError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    /// `request` is the method and the path.
    #[error("the registry at {url} {failure} ({request})")]
    Request { url: String, request: String, failure: RequestFailure },
    #[error("{refusal}. That id may exist, since {subject} cannot be read either: {cause}")]
    SubjectUnreadable { refusal: Box<Self>, subject: String, cause: Box<Self> },
    #[error("a known schema no longer resolves: {0}")]
    KnownSchemaLost(Box<Self>),
    #[error("the registry at {url} is empty; run `dropgate schemas register`")]
    Empty { url: String },
    #[error("the registry at {url} has no subject {subject}")]
    NoSubject { url: String, subject: String },
    #[error(r#"{cause}; contracts that share a topic need PUT {config_path} with {{"compatibility": "NONE"}}"#)]
    Incompatible { cause: Box<Self>, config_path: String },
    #[error("{contract} is not registered under {subject}; run `dropgate schemas register`")]
    NotRegistered { contract: String, subject: String },
    /// The built-in registry's lock lacks the contract, or gives it another shape.
    #[error("{cause}")]
    NotLocked { cause: String },
    /// The route's contracts topic, which says what an id means there, cannot be read.
    #[error(transparent)]
    Route(#[from] BusError),
    #[error(transparent)]
    Conflict(#[from] IdConflict),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestFailure {
    #[error("does not answer: {0}")]
    NoAnswer(String),
    #[error("was not asked: {0}")]
    NoToken(String),
    #[error("gave an answer that is not a registry's: {0}")]
    Malformed(String),
    /// The registry's own message is left out, because it could repeat the secret.
    #[error(
        "answered 401: it needs registry.username and registry.password, or registry.token, or registry.oauth, that it knows"
    )]
    Unauthorized,
    #[error("answered {status}: {message}")]
    Status { status: u16, message: String },
}
