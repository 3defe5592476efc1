//! Prefetching: batches are fetched and prepared in the background, ahead of their steps.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use chessprint_proto::v1::PlanRequest;
use tokio::{sync::oneshot, task::JoinHandle};

use super::fetcher::BatchFetcher;
use crate::batch::Batch;

type Prepare<T> = dyn Fn(Batch) -> Result<T> + Send + Sync;

/// Prepared batches, in order. At most `prefetch` are under way or ready, which is the back-pressure on the
/// coordinator and the ingest services.
pub struct BatchLoader<T> {
    fetcher: Arc<BatchFetcher>,
    requests: Box<dyn Iterator<Item = PlanRequest>>,
    prepare: Arc<Prepare<T>>,
    /// Oldest first. A task gives `None` if its plan is empty.
    in_flight: VecDeque<JoinHandle<Result<Option<T>>>>,
}

impl<T: Send + 'static> BatchLoader<T> {
    /// Each batch goes through `prepare` on rayon's threads. The loader ends with `requests`, or at an empty plan.
    pub fn start(
        fetcher: BatchFetcher,
        requests: impl Iterator<Item = PlanRequest> + 'static,
        prefetch: usize,
        prepare: impl Fn(Batch) -> Result<T> + Send + Sync + 'static,
    ) -> Self {
        let mut loader = Self {
            fetcher: Arc::new(fetcher),
            requests: Box::new(requests),
            prepare: Arc::new(prepare),
            in_flight: VecDeque::new(),
        };
        for _ in 0..prefetch {
            loader.prefetch_one();
        }
        loader
    }

    /// How many batches could be taken without waiting.
    pub fn ready(&self) -> usize {
        self.in_flight.iter().take_while(|task| task.is_finished()).count()
    }

    fn prefetch_one(&mut self) {
        let Some(request) = self.requests.next() else { return };
        let load = load(self.fetcher.clone(), request, self.prepare.clone());
        self.in_flight.push_back(self.fetcher.generation.tokio.spawn(load));
    }
}

async fn load<T: Send + 'static>(
    fetcher: Arc<BatchFetcher>,
    request: PlanRequest,
    prepare: Arc<Prepare<T>>,
) -> Result<Option<T>> {
    let Some(batch) = fetcher.fetch(request).await? else { return Ok(None) };
    let (sender, prepared) = oneshot::channel();
    rayon::spawn(move || {
        // If the loader has been dropped, the batch is no longer wanted.
        let _ = sender.send(prepare(batch));
    });
    Ok(Some(prepared.await??))
}

impl<T: Send + 'static> Iterator for BatchLoader<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let mut task = self.in_flight.pop_front()?;
        let waited = self.fetcher.generation.block_on(&mut task);
        // It is still running if the generation ended first.
        task.abort();
        self.prefetch_one();
        waited.and_then(|joined| joined?).transpose()
    }
}

impl<T> Drop for BatchLoader<T> {
    fn drop(&mut self) {
        for task in &self.in_flight {
            task.abort();
        }
    }
}
