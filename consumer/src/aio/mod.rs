//! The reader and the asker for tokio programs. No call blocks the runtime, nor does dropping a value, and every future
//! is safe to cancel.
//!
//! They need a tokio runtime of either flavour, with the timer enabled.

mod ask;
mod reader;

pub use ask::Asker;
pub use reader::Reader;
