//! What an agent reads the sink with: stages, a typed `read_committed` reader, and request and reply.
//!
//! A [`Stage`] is an agent's main loop: it reads one contract, runs many handlers at once, and publishes their outputs
//! exactly once.
//!
//! [`Reader`] and [`Asker`] block their thread. [`aio`] has the same for tokio programs.
//!
//! ```no_run
//! # use dropgate_devkit::reference::ResearchRequest;
//! use std::time::Duration;
//!
//! use dropgate_consumer::{Item, Reader};
//! use dropgate_producer::Client;
//!
//! let mut reader = Reader::<ResearchRequest>::open(&Client::connect()?, "researcher")?;
//! while let Some(item) = reader.next(Duration::from_secs(60))? {
//!     match item {
//!         Item::Drop(request) => println!("{} asks: {}", request.stamp.agent, request.body.question),
//!         Item::Undecodable { reason, .. } => eprintln!("passed over: {reason}"),
//!     }
//!     reader.finish()?;
//! }
//! reader.close()?;
//! # Ok::<(), anyhow::Error>(())
//! ```

#![warn(missing_docs)]

pub mod aio;
mod any_question;
mod any_reader;
mod ask;
mod ending;
mod error;
mod item;
mod letter;
mod position;
mod progress;
mod question;
mod reader;
#[doc(hidden)]
pub mod recent;
mod replies;
mod requeued;
mod returns;
#[doc(hidden)]
pub mod schemas;
mod selected;
#[doc(hidden)]
pub mod stage;
mod stored;
#[cfg(test)]
mod testing;
mod versions;

pub use ask::Asker;
pub use dropgate_records::stage::StageCounts;
pub use dropgate_records::{Ancestry, Place};
pub use ending::Ending;
pub use error::{MissingSchema, ReadError};
pub use item::{Item, Received};
pub use question::{Question, QuestionFuture};
pub use reader::Reader;
pub use returns::{Return, read_return};
pub use stage::{OutputPublication, Outputs, PublishError, RetryLater, Stage, StageError};

// For the language bindings and Dropgate's other crates.
#[doc(hidden)]
pub use {
    any_question::AnyQuestion,
    any_reader::AnyReader,
    replies::Replies,
    selected::{DecodeError, Selected},
    stored::stored,
    versions::Versions,
};
