//! Avro: schemas compiled into plans, and the strict decoding of a datum, which is called the walk.

pub(crate) mod bare;
mod compile;
mod container;
mod error;
pub(crate) mod imports;
pub(crate) mod logical;
pub(crate) mod placeholder;
pub(crate) mod plan;
mod schema;
pub(crate) mod shape;
pub(crate) mod tape;
mod utf8;
mod walk;
pub(crate) mod wire;

pub use container::{Container, ContainerError};
pub use error::SchemaError;
pub use schema::Schema;
pub(crate) use schema::edit;
