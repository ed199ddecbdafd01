//! The error of parsing a schema.

#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("not JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the type `{0}` has two different definitions")]
    Redefined(String),
    #[error("the type `{0}` is not defined; define it, or import the file that does")]
    Undefined(String),
    #[error("its types are nested more than {0} deep")]
    TooDeep(usize),
    #[error("not a valid Avro schema: {0}")]
    Avro(String),
}
