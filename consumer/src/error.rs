use dropgate_bus::{BusError, RegistryError};

/// A fault of the system. Nothing is skipped, so reading again is safe.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
}
