//! A worker's connections to the ingest services, and which of those it passes over.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use chessprint_proto::{Connection, MAX_MESSAGE, Transport, describe, v1::ingest_client::IngestClient};
use chessprint_telemetry::Throttle;
use tonic::Status;

use super::status::StatusPublisher;

pub struct IngestReplicas {
    transport: Transport,
    status: StatusPublisher,
    /// By address.
    replicas: Mutex<HashMap<String, Replica>>,
    pub warnings: Throttle,
}

#[derive(Default)]
struct Replica {
    client: Option<IngestClient<Connection>>,
    /// While it is passed over, when it is next tried.
    next_trial: Option<Instant>,
}

impl IngestReplicas {
    pub fn new(transport: Transport, status: StatusPublisher) -> Self {
        Self { transport, status, replicas: Mutex::default(), warnings: Throttle::default() }
    }

    /// It must be called inside the tokio runtime.
    pub fn client(&self, address: &str) -> Result<IngestClient<Connection>, Status> {
        let mut replicas = self.replicas();
        let replica = replicas.entry(address.into()).or_default();
        if let Some(client) = &replica.client {
            return Ok(client.clone());
        }
        let connection =
            self.transport.connect(address).map_err(|error| Status::unavailable(error.to_string()))?;
        let client = IngestClient::new(connection).max_decoding_message_size(MAX_MESSAGE);
        Ok(replica.client.insert(client).clone())
    }

    /// Forgets the services that the coordinator no longer lists.
    pub fn keep_only(&self, listed: &[String]) {
        self.replicas().retain(|address, _| {
            let is_listed = listed.contains(address);
            if !is_listed {
                self.status.clear_ingest_fault(address);
            }
            is_listed
        });
    }

    pub fn is_passed_over(&self, address: &str) -> bool {
        self.replicas().get(address).is_some_and(|replica| replica.next_trial.is_some())
    }

    /// The services that are passed over and should be tried again now. Each is returned once in a timeout.
    pub fn due_for_trial(&self) -> Vec<String> {
        let now = Instant::now();
        let mut due = Vec::new();
        for (address, replica) in self.replicas().iter_mut() {
            if replica.next_trial.is_some_and(|next_trial| next_trial <= now) {
                replica.next_trial = Some(now + self.transport.timeout);
                due.push(address.clone());
            }
        }
        due
    }

    /// Takes note of how a call went. A service is passed over from a failure until the next success.
    pub fn record<T>(&self, address: &str, outcome: &Result<T, Status>) {
        let mut replicas = self.replicas();
        let replica = replicas.entry(address.into()).or_default();
        match outcome {
            Ok(_) => {
                if replica.next_trial.take().is_some() {
                    self.status.clear_ingest_fault(address);
                }
            }
            Err(status) => {
                // Its connection may be what has hung.
                *replica =
                    Replica { client: None, next_trial: Some(Instant::now() + self.transport.timeout) };
                let fault = describe(status);
                if self.warnings.allows(address) {
                    tracing::warn!("passing over the ingest service at {address}: {fault}");
                }
                self.status.set_ingest_fault(address, fault);
            }
        }
    }

    fn replicas(&self) -> MutexGuard<'_, HashMap<String, Replica>> {
        self.replicas.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
