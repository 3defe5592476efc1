//! The limits on requests, and the way of one from its arrival to a thread that works on it.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream, HttpBody},
    http::{HeaderMap, StatusCode, header},
};
use chessprint_config::Api;
use chessprint_telemetry::{CancelToken, Monitor, metrics};
use futures_util::StreamExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task, time,
};
use tracing::{Dispatch, dispatcher};

use super::error::ApiError;

/// A client that is still sending does not see why it was refused, so the rest of its body is read, up to this much...
const MAX_DISCARDED_BYTES: usize = 64 << 20;
/// ...and for this long.
const MAX_DISCARDING: Duration = Duration::from_secs(2);

pub struct Queue {
    /// One for each request whose body may be in memory.
    places: Arc<Semaphore>,
    /// One for each request that may be worked on.
    workers: Arc<Semaphore>,
    max_body_mib: usize,
    place_count: usize,
    timeout: Duration,
}

/// A request's place in the queue, which it keeps until no thread works on it.
pub struct Place {
    _permit: OwnedSemaphorePermit,
}

impl Drop for Place {
    fn drop(&mut self) {
        metrics::API_REQUESTS_ADMITTED.dec();
    }
}

/// A request's body, as far as it has not been read.
pub struct Upload {
    chunks: BodyDataStream,
    /// As its header says, or 0.
    announced_bytes: u64,
    /// The client sends nothing until it is asked to, which the first read does.
    awaits_consent: bool,
}

impl Upload {
    pub fn new(body: Body, headers: &HeaderMap) -> Self {
        Self {
            announced_bytes: body.size_hint().lower(),
            chunks: body.into_data_stream(),
            awaits_consent: headers.contains_key(header::EXPECT),
        }
    }

    pub async fn discard(mut self) {
        if self.awaits_consent || self.announced_bytes > MAX_DISCARDED_BYTES as u64 {
            return;
        }
        let read_to_end = async {
            let mut bytes = 0;
            while bytes <= MAX_DISCARDED_BYTES
                && let Some(Ok(chunk)) = self.chunks.next().await
            {
                bytes += chunk.len();
            }
        };
        let _ = time::timeout(MAX_DISCARDING, read_to_end).await;
    }
}

impl Queue {
    pub fn new(limits: &Api) -> Self {
        Self {
            places: Semaphore::new(limits.concurrency + limits.queue).into(),
            place_count: limits.concurrency + limits.queue,
            workers: Semaphore::new(limits.concurrency).into(),
            max_body_mib: limits.max_body_mib,
            timeout: Duration::from_secs_f64(limits.timeout_seconds),
        }
    }

    /// Takes a place, and only then reads the body, so that the queue bounds the memory.
    pub async fn admit(&self, upload: &mut Upload) -> Result<(Place, Vec<u8>), ApiError> {
        self.check_size(upload.announced_bytes)?;
        let Ok(permit) = self.places.clone().try_acquire_owned() else {
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full: try again"));
        };
        metrics::API_REQUESTS_ADMITTED.inc();
        let place = Place { _permit: permit };

        upload.awaits_consent = false;
        let mut body = Vec::new();
        while let Some(chunk) = upload.chunks.next().await {
            let chunk =
                chunk.map_err(|error| ApiError::bad_request(format!("the body did not arrive: {error}")))?;
            self.check_size((body.len() + chunk.len()) as u64)?;
            body.extend_from_slice(&chunk);
        }
        Ok((place, body))
    }

    /// Returns once no request has a place.
    pub async fn drained(&self) {
        let _ = self.places.acquire_many(self.place_count as u32).await;
    }

    fn check_size(&self, bytes: u64) -> Result<(), ApiError> {
        if bytes > (self.max_body_mib as u64) << 20 {
            let message =
                format!("the body is over {} MiB: compress it, or send fewer games", self.max_body_mib);
            return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        Ok(())
    }

    /// Fails if `request` is not done in time, and drops it.
    pub async fn in_time<T>(
        &self,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        time::timeout(self.timeout, request).await.unwrap_or_else(|_| {
            let message =
                format!("no answer was ready in {:?}: try again, or send fewer games", self.timeout);
            Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message))
        })
    }

    /// Runs `job` in its turn, off the async runtime. It is cancelled if this future is dropped, as when the client leaves.
    pub async fn work<T: Send + 'static>(
        &self,
        place: Place,
        job: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, ApiError> {
        let worker = self.workers.clone().acquire_owned().await.map_err(ApiError::internal)?;
        let cancel = CancelOnDrop(CancelToken::new());
        let monitor = Monitor { on_progress: None, cancel: cancel.0.clone() };
        let span = tracing::debug_span!("work");
        let done = task::spawn_blocking(move || {
            let _held = (place, worker, span.entered());
            // The library's warnings quote names and moves, which must stay out of the log.
            dispatcher::with_default(&Dispatch::none(), || monitor.scope(job))
        });
        Ok(done.await.map_err(ApiError::internal)??)
    }
}

struct CancelOnDrop(CancelToken);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
