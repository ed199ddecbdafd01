//! The exit status of a command.

use std::process::ExitCode;

/// The exit code of a command that could not do its job.
pub const ERROR_CODE: u8 = 2;

/// The result of a command that did its job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success,
    /// Something was refused, or does not hold.
    Failure,
    /// An exit code with no message, such as that of a run's ending.
    Code(u8),
}

impl Status {
    pub fn success_if(holds: bool) -> Self {
        if holds { Self::Success } else { Self::Failure }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        match status {
            Status::Success => Self::SUCCESS,
            Status::Failure => Self::from(1),
            Status::Code(code) => Self::from(code),
        }
    }
}
