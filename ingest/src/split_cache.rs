//! The outcome task's split of the games, for callers who have no dataset. Every rank of a job asks for the same one.

use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use chessprint_config::{DateBound, Train};
use chessprint_dataset::{Dataset, Split};
use chessprint_proto::v1::SplitRequest;
use tonic::Status;

pub struct SplitCache {
    dataset: Arc<Dataset>,
    /// It stays locked while a split is made, so that only one is in memory.
    latest: Mutex<Option<(SplitRequest, Bytes)>>,
}

impl SplitCache {
    pub fn new(dataset: Arc<Dataset>) -> Self {
        Self { dataset, latest: Mutex::default() }
    }

    /// In the form that the protocol gives. It blocks.
    pub fn encoded(&self, request: SplitRequest) -> Result<Bytes, Status> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((asked, bytes)) = &*latest
            && *asked == request
        {
            return Ok(bytes.clone());
        }
        let SplitRequest { holdout, split_seed, reserve, .. } = request;
        let test_since = DateBound::try_from(request.test_since.clone()).map_err(Status::invalid_argument)?;
        // The steps, their seed and the shrinkage have no part in a split.
        let train = Train { steps: 1, seed: 0, shrinkage: 0.0, holdout, split_seed, test_since, reserve };
        let split =
            Split::of(&self.dataset, &train).map_err(|error| Status::data_loss(format!("{error:#}")))?;
        let rows = [&[split.training.len() as u32], &split.training[..], &split.validation[..]].concat();
        let bytes = Bytes::copy_from_slice(bytemuck::cast_slice(&rows));
        *latest = Some((request, bytes.clone()));
        Ok(bytes)
    }
}
