//! The gRPC shell around the ledger and the planner.

use std::{pin::Pin, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use chessprint_proto::{
    Check, MAX_MESSAGE, Token, VERSION,
    v1::{self, coordinator_server::CoordinatorServer},
};
use chessprint_store::{ModelInfo, StepRecord, TensorFile};
use tokio::{
    net::TcpListener,
    sync::{Mutex, MutexGuard, mpsc, watch},
    task::block_in_place,
};
use tokio_stream::{Stream, StreamExt, wrappers::ReceiverStream};
use tonic::{Request, Response, Status, Streaming, service::interceptor::InterceptedService};

use crate::{Ending, Job, ledger::Ledger, planner::Planner};

/// How long the other services have to hear that the run has ended.
const FAREWELL: Duration = Duration::from_secs(2);
/// The largest checkpoint, in bytes.
const MAX_UPLOAD: usize = 16 << 30;

type Answer<T> = Result<Response<T>, Status>;
type Answers<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// One run, ready to be served.
pub struct Coordinator {
    service: Arc<Service>,
    endings: mpsc::Receiver<Result<Ending>>,
    is_finished: bool,
}

struct Service {
    ledger: Mutex<Ledger>,
    planner: Arc<Planner>,
    fingerprint: String,
    ingest_address: watch::Sender<Option<String>>,
    endings: mpsc::Sender<Result<Ending>>,
}

impl Coordinator {
    /// Begins the run or takes it up again, unless the folder holds a different one.
    pub fn open(job: Job) -> Result<Self> {
        let fingerprint = job.fingerprint.clone();
        let ((ledger, planner), (sender, endings)) = (Ledger::open(job)?, mpsc::channel(1));
        let is_finished = ledger.is_finished();
        let ingest_address = watch::Sender::new(None);
        let service = Service {
            ledger: Mutex::new(ledger),
            planner: planner.into(),
            fingerprint,
            ingest_address,
            endings: sender,
        };
        Ok(Self { service: service.into(), endings, is_finished })
    }

    /// Whether there is nothing left to do.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Serves until the run ends. Once `stop` resolves, it ends after a checkpoint of the current step.
    pub async fn serve(
        mut self,
        listener: TcpListener,
        token: Token,
        stop: impl Future<Output = ()>,
    ) -> Result<Ending> {
        let grpc = CoordinatorServer::from_arc(self.service.clone()).max_encoding_message_size(MAX_MESSAGE);
        let endings = self.service.endings.clone();
        let server = chessprint_proto::server().add_service(InterceptedService::new(grpc, Check(token)));
        let mut server = Box::pin(
            server.serve_with_incoming_shutdown(chessprint_proto::incoming(listener), endings.closed()),
        );
        let stopping = async {
            stop.await;
            let mut ledger = self.service.ledger.lock().await;
            ledger.is_stopping = true;
            if ledger.generation == 0 || ledger.saved == ledger.settings.train.steps {
                self.service.end(Ok(Ending::Stopped(ledger.saved)));
            }
            drop(ledger);
            std::future::pending().await
        };
        let ending = tokio::select! {
            Some(ending) = self.endings.recv() => ending,
            Err(error) = &mut server => Err(error).context("the coordinator failed"),
            never = stopping => never,
        };
        self.endings.close();
        let _ = tokio::time::timeout(FAREWELL, server).await;
        ending
    }
}

impl Service {
    /// The first ending is the run's.
    fn end(&self, ending: Result<Ending>) {
        let _ = self.endings.try_send(ending);
    }

    /// A run that cannot be recorded cannot go on.
    fn fail(&self, error: anyhow::Error) -> Status {
        let status = Status::aborted(format!("{error:#}"));
        self.end(Err(error));
        status
    }

    async fn ledger_for(&self, generation: u64) -> Result<MutexGuard<'_, Ledger>, Status> {
        let ledger = self.ledger.lock().await;
        let is_current = generation > 0 && generation == ledger.generation;
        is_current
            .then_some(ledger)
            .ok_or_else(|| Status::failed_precondition("another worker has taken over the run"))
    }
}

fn check_version(theirs: &str) -> Result<(), Status> {
    let mismatch =
        || Status::failed_precondition(format!("it runs chessprint {VERSION}, and this is {theirs:?}"));
    (theirs == VERSION).then_some(()).ok_or_else(mismatch)
}

#[tonic::async_trait]
impl v1::coordinator_server::Coordinator for Service {
    type OfferStream = ReceiverStream<Result<v1::Nothing, Status>>;
    type DownloadStream = Answers<v1::Chunk>;
    type StreamPlansStream = Answers<v1::Plan>;

    async fn offer(&self, request: Request<v1::OfferRequest>) -> Answer<Self::OfferStream> {
        let offer = request.into_inner();
        check_version(&offer.version)?;
        if offer.fingerprint != self.fingerprint {
            return Err(Status::failed_precondition("the run trains on another dataset"));
        }
        self.ingest_address.send_replace(Some(offer.address));
        let ((lease, stream), endings) = (mpsc::channel(1), self.endings.clone());
        tokio::spawn(async move {
            tokio::select! { () = endings.closed() => {}, () = lease.closed() => {} }
        });
        Ok(Response::new(stream.into()))
    }

    async fn join(&self, request: Request<v1::JoinRequest>) -> Answer<v1::Assignment> {
        check_version(&request.into_inner().version)?;
        let offered = self
            .ingest_address
            .subscribe()
            .wait_for(Option::is_some)
            .await
            .ok()
            .and_then(|address| address.clone());
        let ingest_address = offered.ok_or_else(|| Status::unavailable("the run has ended"))?;
        let mut ledger = self.ledger.lock().await;
        let settings = block_in_place(|| ledger.admit_worker()).and_then(|()| ledger.settings.to_toml());
        let settings = settings.map_err(|error| self.fail(error))?;
        Ok(Response::new(v1::Assignment {
            generation: ledger.generation,
            settings,
            step: ledger.step,
            ingest_address,
        }))
    }

    async fn download(&self, request: Request<v1::Generation>) -> Answer<Self::DownloadStream> {
        let ledger = self.ledger_for(request.get_ref().number).await?;
        let bytes = block_in_place(|| ledger.starting_state()).map_err(|error| self.fail(error))?;
        Ok(Response::new(Box::pin(tokio_stream::iter(
            chessprint_proto::chunks(bytes, ledger.generation, false).map(Ok),
        ))))
    }

    async fn stream_plans(&self, request: Request<v1::Generation>) -> Answer<Self::StreamPlansStream> {
        let (ledger, planner) = (self.ledger_for(request.get_ref().number).await?, self.planner.clone());
        let finish = planner.finish();
        let steps = (ledger.step + 1..=ledger.settings.train.steps).map(move |step| planner.step(step));
        Ok(Response::new(Box::pin(tokio_stream::iter(steps.chain(finish).map(Ok)))))
    }

    async fn report(&self, request: Request<v1::StepReport>) -> Answer<v1::Directive> {
        let v1::StepReport {
            generation,
            step,
            loss,
            accuracy,
            gradient_norm,
            learning_rate,
            seconds,
            wait_seconds,
        } = request.into_inner();
        let mut ledger = self.ledger_for(generation).await?;
        if step != ledger.step + 1 || step > ledger.settings.train.steps {
            return Err(Status::invalid_argument(format!("step {step} cannot follow step {}", ledger.step)));
        }
        let record = StepRecord { step, loss, accuracy, gradient_norm, learning_rate, seconds, wait_seconds };
        ledger.record(&record).map(Response::new).map_err(|error| self.fail(error))
    }

    async fn upload(&self, request: Request<Streaming<v1::Chunk>>) -> Answer<v1::Nothing> {
        let mut chunks = request.into_inner();
        let first = chunks.next().await.ok_or_else(|| Status::invalid_argument("the upload is empty"))??;
        let mut bytes = first.data.to_vec();
        while let Some(chunk) = chunks.next().await {
            bytes.extend_from_slice(&chunk?.data);
            if bytes.len() > MAX_UPLOAD {
                return Err(Status::resource_exhausted("the upload is larger than 16 GiB"));
            }
        }
        let mut ledger = self.ledger_for(first.generation).await?;
        let info = block_in_place(|| TensorFile::<ModelInfo>::verify(&bytes, "the upload"));
        let step = info.map_err(|error| Status::data_loss(format!("{error:#}")))?.step;
        if step != ledger.step || first.is_model && step != ledger.settings.train.steps {
            return Err(Status::invalid_argument(format!(
                "the upload is of step {step}, and the run is at {}",
                ledger.step
            )));
        }
        block_in_place(|| ledger.save(&bytes, first.is_model)).map_err(|error| self.fail(error))?;
        if first.is_model {
            self.end(Ok(Ending::Finished));
        } else if ledger.is_stopping {
            self.end(Ok(Ending::Stopped(step)));
        }
        Ok(Response::new(v1::Nothing {}))
    }
}
