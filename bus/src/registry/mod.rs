//! Where schema ids come from.

mod cache;
mod client;
mod error;
mod retry;
mod source;
mod transport;

pub use cache::{ASK_AGAIN_AFTER, CachedSchema, SchemaCache};
pub use client::RegistryClient;
pub use error::{RegistryError, RequestFailure};
pub use source::{Registry, SchemaIds};
