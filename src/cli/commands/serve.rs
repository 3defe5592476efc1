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
use chessprint_config::misuse;
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_store::{Location, host_name};
use chessprint_telemetry::Cancelled;
use chessprint_trainer::{Role, Worker, WorkerExit, check_fits, worker_name};
use tokio::net::TcpListener;

use super::{serve_api, train};
use crate::{
    Trained,
    cli::{
        flags::{Common, DeviceFlags},
        platform,
        run_flags::RunFlags,
        services::{CoordinatorFlags, TOKEN_VARIABLE, TokenFlags, advertised},
    },
    jobs::connections::{io_runtime, listen, token_in},
};

#[derive(clap::Subcommand)]
pub enum Service {
    /// Plan a run's batches and keep its checkpoints; without a token, makes one in RUN/token
    Coordinator(CoordinatorArguments),
    /// Stream a dataset's games to workers; any number may serve one run
    Ingest(IngestArguments),
    /// Take a run's steps; any number may join and leave
    Worker(WorkerArguments),
    /// Answer identify, verify, similar and predict over HTTP, with the models kept loaded
    Api(serve_api::Arguments),
}

#[derive(clap::Args)]
pub struct CoordinatorArguments {
    #[command(flatten)]
    run: RunFlags,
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
    token: TokenFlags,
}

/// A service that the coordinator tells others about.
#[derive(clap::Args)]
struct MemberFlags {
    /// Where to listen
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", help_heading = "Services")]
    listen: String,
    /// The host by which workers reach it [default: the one it listens on, or else the one the coordinator sees]
    #[arg(long, value_name = "HOST", help_heading = "Services")]
    advertise: Option<String>,
    #[command(flatten)]
    coordinator: CoordinatorFlags,
}

#[derive(clap::Args)]
pub struct IngestArguments {
    /// A folder or S3 URL that `ingest` wrote
    #[arg(long, value_name = "DATA")]
    data: PathBuf,
    /// Join no run, and serve until stopped: for Python's Batches, which plans its own
    #[arg(long, conflicts_with_all = ["coordinator", "rendezvous", "advertise"], help_heading = "Services")]
    standalone: bool,
    #[command(flatten)]
    member: MemberFlags,
}

#[derive(clap::Args)]
pub struct WorkerArguments {
    #[command(flatten)]
    member: MemberFlags,
    #[command(flatten)]
    device: DeviceFlags,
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
            Self::Api(arguments) => arguments.execute(common),
        }
    }
}

impl CoordinatorArguments {
    fn execute(self, common: &Common) -> Result<()> {
        let recipe = self.run.recipe(common, &self.token.security)?;
        let services = &recipe.settings.services;
        check_fits(&recipe.settings, Role::Coordinator)?;
        let mut coordinator = Coordinator::open(recipe.spec(&recipe.open_for_planning()?)?)?;
        // While it lingers, services that missed the end can still hear of it.
        if services.stay_when_finished {
            coordinator.stay_when_finished();
        } else if coordinator.is_finished() && services.linger_seconds == 0.0 {
            return train::print(&Trained::after(Ending::Finished, &recipe.out)?, common.output());
        }

        let transport = self.token.transport_or(services, || match Location::parse(&recipe.out)?.path() {
            Some(folder) => token_in(folder),
            None => misuse!("a run on S3 keeps no token: pass --token-file, or set {TOKEN_VARIABLE}"),
        })?;
        let runtime = io_runtime()?;
        let listener = listen(&runtime, &self.listen)?;
        let stop = platform::stop_request()?;
        let address = rendezvous_address(&listener, self.advertise)?;
        if let Some(path) = &self.rendezvous {
            Location::on_disk(path).write(format!("{address}\n").as_bytes())?;
        }
        tracing::info!("the coordinator listens on {}", listener.local_addr()?);
        let ending = runtime.block_on(coordinator.serve(listener, address, transport, stop, pending()))?;
        train::print(&Trained::after(ending, &recipe.out)?, common.output())
    }
}

/// Nobody can fill in the coordinator's own host, so without one it gives this machine's name.
fn rendezvous_address(listener: &TcpListener, mut host: Option<String>) -> Result<String> {
    if host.is_none() && listener.local_addr()?.ip().is_unspecified() {
        host = Some(host_name());
    }
    advertised(listener, host.as_deref())
}

impl IngestArguments {
    fn execute(self, common: &Common) -> Result<()> {
        let MemberFlags { listen: listen_address, advertise, coordinator } = self.member;
        let settings = common.settings(&[&coordinator.token.security])?;
        let transport = coordinator.token.transport(&settings.services)?;
        let dataset = Arc::new(Dataset::open(&self.data)?);
        let runtime = io_runtime()?;
        let listener = listen(&runtime, &listen_address)?;
        let address = advertised(&listener, advertise.as_deref())?;
        let stop = platform::stop_request()?;
        tracing::info!("the ingest service listens on {}", listener.local_addr()?);

        if self.standalone {
            return runtime.block_on(async {
                tokio::select! {
                    served = chessprint_ingest::service::serve_alone(dataset, listener, transport) => served,
                    () = stop => Ok(()),
                }
            });
        }
        let service =
            chessprint_ingest::service::serve(dataset, listener, address, coordinator.address(), transport);
        runtime.block_on(async {
            tokio::select! {
                ended = service => ended,
                () = stop => Err(Cancelled("the ingest service has left the run".into()).into()),
            }
        })
    }
}

impl WorkerArguments {
    fn execute(self, common: &Common) -> Result<()> {
        if self.supervised {
            std::thread::spawn(exit_when_stdin_closes);
        }
        let MemberFlags { listen: listen_address, advertise, coordinator } = self.member;
        let options = common.options(&[&self.device, &coordinator.token.security])?;
        let settings = options.settings()?;
        let transport = coordinator.token.transport(&settings.services)?;
        let runtime = io_runtime()?;
        let listener = listen(&runtime, &listen_address)?;
        let model_context = options.context(&settings.runtime)?;

        let signal = StopSignal::default();
        let stop = signal.listen()?;
        let escape = signal.clone();
        let worker = Worker {
            name: worker_name(std::process::id()),
            tokio: runtime.handle().clone(),
            coordinator: coordinator.address(),
            transport,
            address: advertised(&listener, advertise.as_deref())?,
            listener,
            model_context,
            runtime_settings: settings.runtime,
            exit_hook: Some(Arc::new(move || escape.leave_process())),
        };
        match worker.work(stop, pending())? {
            WorkerExit::Finished => Ok(()),
            WorkerExit::RunFailed(_) if self.supervised => Ok(()),
            WorkerExit::RunFailed(reason) => bail!("the run has failed: {reason}"),
            WorkerExit::Left if signal.has_come() => {
                Err(Cancelled("the worker has left the run".into()).into())
            }
            // Its NCCL team has changed, and only a new process can join the next.
            WorkerExit::Left => platform::start_again(),
        }
    }
}

fn exit_when_stdin_closes() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    platform::exit_at_once();
}

/// Whether a worker has been asked to stop.
#[derive(Clone, Default)]
struct StopSignal(Arc<AtomicBool>);

impl StopSignal {
    /// Resolves when it comes.
    fn listen(&self) -> Result<impl Future<Output = ()> + use<>> {
        let request = platform::stop_request()?;
        let has_come = self.0.clone();
        Ok(async move {
            request.await;
            has_come.store(true, Ordering::SeqCst);
        })
    }

    fn has_come(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// For a worker that hangs: it exits if it was asked to, and otherwise starts again.
    fn leave_process(&self) {
        if self.has_come() { platform::exit_at_once() } else { platform::start_again() }
    }
}
