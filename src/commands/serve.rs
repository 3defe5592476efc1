use std::{
    future::pending,
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, bail};
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_nn::Backend;
use chessprint_store::{Place, Usage, host_name};
use chessprint_trainer::{Departure, Worker};

use super::train::{Interrupted, conclude};
use crate::{
    options::{Common, Computing},
    platform,
    run_arguments::RunArguments,
    services::{Contact, Secret, TOKEN_VARIABLE, advertised, listen, network, token_in},
};

#[derive(clap::Subcommand)]
pub enum Service {
    /// Plan a run's batches and keep its checkpoints; without a token, makes one in RUN/token
    Coordinator(CoordinatorArguments),
    /// Stream a dataset's games to workers; any number may serve one run
    Ingest(IngestArguments),
    /// Take a run's steps; any number may join and leave
    Worker(WorkerArguments),
}

#[derive(clap::Args)]
pub struct CoordinatorArguments {
    #[command(flatten)]
    run: RunArguments,
    /// Where to listen
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7411", help_heading = "Services")]
    listen: String,
    /// Write the address into this file, for the other services to read
    #[arg(long, value_name = "FILE", help_heading = "Services")]
    rendezvous: Option<PathBuf>,
    /// The host in that address [default: the one it listens on, or else this machine's name]
    #[arg(long, value_name = "HOST", requires = "rendezvous", help_heading = "Services")]
    advertise: Option<String>,
    #[command(flatten)]
    secret: Secret,
}

/// A service that the coordinator tells others about.
#[derive(clap::Args)]
struct Member {
    /// Where to listen
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", help_heading = "Services")]
    listen: String,
    /// The host by which workers reach it [default: the one it listens on, or else the one the coordinator sees]
    #[arg(long, value_name = "HOST", help_heading = "Services")]
    advertise: Option<String>,
    #[command(flatten)]
    contact: Contact,
}

#[derive(clap::Args)]
pub struct IngestArguments {
    /// A folder or S3 URL that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    #[command(flatten)]
    member: Member,
}

#[derive(clap::Args)]
pub struct WorkerArguments {
    #[command(flatten)]
    member: Member,
    #[command(flatten)]
    computing: Computing,
    /// As a child of `train`: exit when standard input closes, and leave the run's failure for it to report
    #[arg(long, hide = true)]
    supervised: bool,
}

impl Service {
    pub fn execute(self, common: &Common) -> Result<()> {
        match self {
            Self::Coordinator(arguments) => arguments.execute(common),
            Self::Ingest(arguments) => arguments.execute(common),
            Self::Worker(arguments) => arguments.execute(common),
        }
    }
}

impl CoordinatorArguments {
    fn execute(self, common: &Common) -> Result<()> {
        let (network, out) = (network()?, &self.run.out);
        let recipe = self.run.recipe(common, &self.secret.security)?;
        let open = if recipe.needs_games() { Dataset::open } else { Dataset::open_players };
        let (coordinator, settings) =
            (Coordinator::open(recipe.job(&open(&self.run.data)?, out)?)?, &recipe.settings);
        // While it lingers, services that missed the end can still hear of it.
        if coordinator.is_finished() && settings.services.linger_seconds == 0.0 {
            return conclude(Ending::Finished, out, common.output());
        }
        let not_on_disk =
            || Usage(format!("a run on S3 keeps no token: pass --token-file, or set {TOKEN_VARIABLE}"));
        let wire =
            self.secret.wire_or(settings, || token_in(Place::parse(out)?.path().ok_or_else(not_on_disk)?))?;
        let (listener, stop) =
            (listen(&network, &self.listen)?, network.block_on(async { platform::stop_request() })?);
        if let Some(path) = &self.rendezvous {
            let host = self.advertise.or(listener.local_addr()?.ip().is_unspecified().then(host_name));
            Place::on_disk(path)
                .write(format!("{}\n", advertised(&listener, host.as_deref())?).as_bytes())?;
        }
        tracing::info!("the coordinator listens on {}", listener.local_addr()?);
        conclude(network.block_on(coordinator.serve(listener, wire, stop, pending()))?, out, common.output())
    }
}

impl IngestArguments {
    fn execute(self, common: &Common) -> Result<()> {
        let (network, Member { listen: address, advertise, contact }) = (network()?, self.member);
        let wire = contact.secret.wire(&common.settings(&[&contact.secret.security])?)?;
        let (dataset, listener) = (Dataset::open(&self.data)?, listen(&network, &address)?);
        let address = advertised(&listener, advertise.as_deref())?;
        tracing::info!("the ingest service listens on {}", listener.local_addr()?);
        network.block_on(async {
            tokio::select! {
                ended = chessprint_ingest::service::serve(dataset.into(), listener, address, contact.meeting(), wire) => ended,
                () = platform::stop_request()? => Err(Interrupted("the ingest service has left the run".into()).into()),
            }
        })
    }
}

impl WorkerArguments {
    fn execute(self, common: &Common) -> Result<()> {
        if self.supervised {
            std::thread::spawn(|| {
                let _ = io::copy(&mut io::stdin(), &mut io::sink());
                platform::exit_at_once();
            });
        }
        let (network, Member { listen: address, advertise, contact }) = (network()?, self.member);
        let settings = common.settings(&[&self.computing, &contact.secret.security])?;
        let (wire, listener) = (contact.secret.wire(&settings)?, listen(&network, &address)?);
        let backend = Backend::open(&settings.runtime)?;
        let (request, was_asked) =
            (network.block_on(async { platform::stop_request() })?, Arc::new(AtomicBool::new(false)));
        let [to_set, to_read] = [was_asked.clone(), was_asked.clone()];
        let stop = async move {
            request.await;
            to_set.store(true, Ordering::SeqCst);
        };
        let worker = Worker {
            network: network.handle().clone(),
            coordinator: contact.meeting(),
            wire,
            address: advertised(&listener, advertise.as_deref())?,
            listener,
            backend,
            runtime: settings.runtime,
            escape: Arc::new(move || {
                if to_read.load(Ordering::SeqCst) {
                    platform::exit_at_once()
                } else {
                    platform::start_again()
                }
            }),
        };
        match worker.work(stop)? {
            Departure::RunFailed(reason) if !self.supervised => bail!("the run has failed: {reason}"),
            Departure::Left if !was_asked.load(Ordering::SeqCst) => platform::start_again(),
            Departure::Left => Err(Interrupted("the worker has left the run".into()).into()),
            _ => Ok(()),
        }
    }
}
