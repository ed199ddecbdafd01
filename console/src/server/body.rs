//! Reading request bodies, within a limit for each and for all together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::problem::Problem;

/// How many bodies of the largest size may be in memory at once. Others wait their turn.
const LARGEST_AT_ONCE: usize = 4;
const UPLOAD_PATIENCE: Duration = Duration::from_secs(60);
/// A client that is still sending takes a closed connection for a fault, and never sees the answer.
const DISCARD_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Bodies {
    limit: usize,
    kibibytes: Arc<Semaphore>,
}

impl Bodies {
    pub fn new(limit: usize) -> Self {
        Self { limit, kibibytes: Arc::new(Semaphore::new(LARGEST_AT_ONCE * limit.div_ceil(1024))) }
    }

    /// The body, and its share of the memory.
    pub async fn read(&self, mut body: Body) -> Result<(Vec<u8>, OwnedSemaphorePermit), Problem> {
        let announced = body.size_hint().exact().map_or(self.limit, |length| length as usize);
        if announced <= self.limit {
            let share = self.kibibytes.clone().acquire_many_owned(announced.div_ceil(1024) as u32).await;
            let read = tokio::time::timeout(UPLOAD_PATIENCE, self.within_limit(&mut body)).await;
            let read = read.map_err(|_| {
                Problem(StatusCode::REQUEST_TIMEOUT, "the body came too slowly; nothing was sent".into())
            })??;
            if let Some(read) = read.zip(share.ok()) {
                return Ok(read);
            }
        }
        let discard = async { while let Some(Ok(_)) = body.frame().await {} };
        tokio::time::timeout(DISCARD_PATIENCE, discard).await.unwrap_or_default();
        let why = format!("the body must be at most {} bytes (http.max_body_bytes); nothing was sent", self.limit);
        Err(Problem(StatusCode::PAYLOAD_TOO_LARGE, why))
    }

    async fn within_limit(&self, body: &mut Body) -> Result<Option<Vec<u8>>, Problem> {
        let mut bytes = Vec::with_capacity(body.size_hint().lower() as usize);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Problem::bad_request("the body was cut short; nothing was sent"))?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| &data[..]));
            if bytes.len() > self.limit {
                return Ok(None);
            }
        }
        Ok(Some(bytes))
    }
}
