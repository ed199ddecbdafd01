//! The door for tokio programs. No call blocks the runtime, nor does dropping a value, and every future is safe to cancel.
//!
//! It needs a tokio runtime of either flavour, with the timer enabled. [`Client`], [`Receipt`](crate::Receipt) and
//! [`Run`](crate::Run) are those of the blocking API.
//!
//! ```no_run
//! # use dropgate_devkit::reference::ResearchRequest;
//! use dropgate_producer::{Outcome, Run, aio};
//!
//! # async fn example(request: ResearchRequest) -> anyhow::Result<()> {
//! let client = aio::connect().await?;
//! let door = aio::Door::<ResearchRequest>::open(&client, Run::new("planner")).await?;
//! let receipt = door.publish(&request).await?;
//! if let Outcome::Accepted { origin, .. } = receipt.await {
//!     println!("accepted from {origin}");
//! }
//! door.close().await?;
//! # Ok(())
//! # }
//! ```

mod door;
mod publication;

use dropgate_config::Overrides;

use crate::background::BlockingTask;
use crate::client::Client;
use crate::error::OpenError;

pub use door::Door;
pub use publication::Publication;

/// Reads `dropgate.toml` in the current folder, and uses a `dropgate dev` that runs there.
pub async fn connect() -> Result<Client, OpenError> {
    connect_with(&Overrides::default()).await
}

/// The same with another config file, other brokers or another contracts folder.
pub async fn connect_with(overrides: &Overrides) -> Result<Client, OpenError> {
    let overrides = overrides.clone();
    BlockingTask::spawn(move || Client::connect_with(&overrides)).await
}
