//! Reading request bodies, within a limit for each and for all together.
//!
//! A body is charged for the bytes that have arrived, never for those that it announces.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Extension, Router};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::caller::Caller;
use crate::error::ApiError;

/// The start of each body is not charged, so a small one never waits.
const FREE_BYTES: usize = 32 << 10;
/// The size of the memory pool, in bodies of the largest size.
const LARGEST_IN_POOL: usize = 3;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);
/// The most that an upload that holds memory may fall behind the minimum rate while another waits for that memory.
const MAX_DELAY_WHEN_FULL: Duration = Duration::from_secs(2);
const DELAY_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// The time for which the rest of an oversized body is read. A client that is still sending
/// takes a closed connection for a fault, and never sees the answer.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(1);

/// Reads each request's whole body before its handler runs. `setting` names where the limit comes from.
pub(crate) fn with_body_limit(routes: Router, max_bytes: usize, setting: &'static str) -> Router {
    let reader = BodyReader {
        max_bytes,
        setting,
        pool: Arc::new(Semaphore::new(LARGEST_IN_POOL * max_bytes.div_ceil(1024))),
        overflow: Arc::new(Semaphore::new(1)),
        waiting: Arc::default(),
    };
    routes.layer(DefaultBodyLimit::disable()).layer(middleware::from_fn_with_state(Arc::new(reader), read_first))
}

async fn read_first(
    State(reader): State<Arc<BodyReader>>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    caller.set_uploading();
    let upload = reader.read(body, &caller).await?;
    caller.set_working();
    Ok(next.run(Request::from_parts(head, Bytes::from_owner(upload).into())).await)
}

struct BodyReader {
    max_bytes: usize,
    setting: &'static str,
    /// A permit for each KiB.
    pool: Arc<Semaphore>,
    /// Lets one body grow past a full pool. Otherwise half-read bodies could wait for each other for ever.
    overflow: Arc<Semaphore>,
    /// Each upload that waits for memory holds a clone.
    waiting: Arc<()>,
}

/// A body and its share of the memory, which is given back when the handler drops the bytes.
#[derive(Default)]
struct Upload {
    bytes: Vec<u8>,
    pooled: Option<OwnedSemaphorePermit>,
    overflow: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Upload {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Upload {
    fn uncharged_kibibytes(&self) -> u32 {
        if self.overflow.is_some() {
            return 0;
        }
        let charged = self.pooled.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        (self.bytes.len().saturating_sub(FREE_BYTES).div_ceil(1024) - charged) as u32
    }

    fn add_pooled(&mut self, permit: OwnedSemaphorePermit) {
        match &mut self.pooled {
            Some(pooled) => pooled.merge(permit),
            None => self.pooled = Some(permit),
        }
    }
}

impl BodyReader {
    async fn read(&self, mut body: Body, caller: &Caller) -> Result<Upload, ApiError> {
        if body.size_hint().lower() <= self.max_bytes as u64
            && let Some(upload) = self.read_within_limit(&mut body, caller).await?
        {
            return Ok(upload);
        }
        let discard = async { while let Some(Ok(_)) = body.frame().await {} };
        // The answer is the same whether or not the rest has come.
        let _ = timeout(DISCARD_TIMEOUT, discard).await;
        Err(ApiError::BodyTooLarge { max_bytes: self.max_bytes, setting: self.setting })
    }

    /// `None` for a body that is too large.
    async fn read_within_limit(&self, body: &mut Body, caller: &Caller) -> Result<Option<Upload>, ApiError> {
        let mut upload = Upload::default();
        let mut deadline = Instant::now() + UPLOAD_TIMEOUT;
        loop {
            match timeout(DELAY_CHECK_INTERVAL, body.frame()).await {
                Ok(None) => return Ok(Some(upload)),
                Ok(Some(Err(_))) => return Err(ApiError::BodyCutShort),
                Ok(Some(Ok(frame))) => {
                    // Trailers hold no data.
                    let data = frame.into_data().unwrap_or(Bytes::new());
                    if upload.bytes.len() + data.len() > self.max_bytes {
                        return Ok(None);
                    }
                    upload.bytes.extend_from_slice(&data);
                    caller.add_uploaded(data.len());
                    deadline += self.charge(&mut upload, caller).await;
                }
                Err(_no_data_yet) => {}
            }
            let holds_up_others = upload.bytes.len() > FREE_BYTES && Arc::strong_count(&self.waiting) > 1;
            if Instant::now() > deadline || holds_up_others && caller.delay() > MAX_DELAY_WHEN_FULL {
                return Err(ApiError::BodyTooSlow);
            }
        }
    }

    /// Takes memory for the bytes that have arrived. Returns the wait for it, which does not count against the caller.
    async fn charge(&self, upload: &mut Upload, caller: &Caller) -> Duration {
        let needed = upload.uncharged_kibibytes();
        if needed == 0 {
            return Duration::ZERO;
        }
        if let Ok(permit) = self.pool.clone().try_acquire_many_owned(needed) {
            upload.add_pooled(permit);
            return Duration::ZERO;
        }
        let began = Instant::now();
        let _waiting = self.waiting.clone();
        tokio::select! {
            Ok(permit) = self.pool.clone().acquire_many_owned(needed) => upload.add_pooled(permit),
            Ok(permit) = self.overflow.clone().acquire_owned() => upload.overflow = Some(permit),
        }
        caller.set_uploading();
        began.elapsed()
    }
}
