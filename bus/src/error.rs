use std::fmt::Display;

/// A fault of the system. It never counts against a record.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BusError(pub String);

pub(crate) trait Doing<T> {
    /// Says what could not be done, before the cause.
    fn doing(self, action: impl Display) -> Result<T, BusError>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, action: impl Display) -> Result<T, BusError> {
        self.map_err(|cause| BusError(format!("cannot {action}: {cause}")))
    }
}
