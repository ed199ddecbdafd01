//! The errors of opening and flushing.

use std::path::PathBuf;

use dropgate_bus::{BusError, DiscoveryError, ProjectError};
use dropgate_config::ConfigErrors;
use dropgate_records::published::IdConflict;

/// The reason why a client, a door or a reader did not open.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// `dropgate.toml` cannot be read, or is wrong.
    #[error(transparent)]
    Config(#[from] ConfigErrors),
    /// The contracts or their lock cannot be read, or no single route matches.
    #[error(transparent)]
    Project(#[from] ProjectError),
    /// There is no contracts folder, and nothing names the brokers.
    #[error("{0}; a program that has no folder needs DROPGATE_BROKERS instead")]
    NoFolder(ProjectError),
    /// Kafka or the registry is away, or not ready for this contract.
    #[error(transparent)]
    Bus(#[from] BusError),
    /// There is no contracts folder, and the cluster has no single route for the contract.
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    /// The route has the contract's schema id for another shape.
    #[error(transparent)]
    IdConflict(#[from] IdConflict),
    /// The gate would not take this contract.
    #[error(transparent)]
    NotAdmitted(#[from] NotAdmitted),
}

/// The reason why a contract cannot be used. Each `contract` is a name with a version, such as `summary.v1`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAdmitted {
    /// The contract is marked as retired.
    #[error("{contract} is retired")]
    Retired {
        /// The retired version.
        contract: String,
    },
    /// The chosen route does not carry the contract.
    #[error("the route `{route}` does not list {contract}")]
    NotListed {
        /// The route's name.
        route: String,
        /// The contract that the route lacks.
        contract: String,
    },
    /// The contract's file has changed since the type was generated.
    #[error("the generated type of {contract} has another shape than its contract; run `dropgate schemas gen` again")]
    ShapeDiffers {
        /// The generated type's contract.
        contract: String,
    },
    /// The contracts folder has no file for the generated type.
    #[error("{} has no {contract}; run `dropgate schemas gen` again", folder.display())]
    NotInFolder {
        /// The contracts folder.
        folder: PathBuf,
        /// The generated type's contract.
        contract: String,
    },
}

/// The drops that may be lost, and whose receipts were never read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{count} of the published drops may not have reached staging, and nobody waited for them: {cause}")]
pub struct Unstaged {
    /// The number of such drops.
    pub count: usize,
    /// The cause of the latest failure.
    pub cause: String,
}
