use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_proto::Token;
use chessprint_store::{Usage, file, misuse};
use tokio::net::TcpListener;

use super::train::{RunArguments, conclude, job, network};
use crate::{
    options::{Common, Computing},
    platform,
};

#[derive(clap::Subcommand)]
pub enum Service {
    /// Plan a run's batches and keep its checkpoints; without a token, makes one in RUN/token
    Coordinator {
        #[command(flatten)]
        run: RunArguments,
        /// Where to listen
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7411")]
        listen: String,
        #[command(flatten)]
        secret: Secret,
    },
    /// Stream a dataset's games to workers
    Ingest {
        /// A folder that `ingest` wrote
        #[arg(long, value_name = "DATA")]
        data: PathBuf,
        /// Where to listen
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
        listen: String,
        /// The host by which workers reach this service [default: the one it listens on]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        #[command(flatten)]
        peer: Peer,
    },
    /// Take a run's steps
    Worker {
        #[command(flatten)]
        peer: Peer,
        #[command(flatten)]
        computing: Computing,
    },
}

#[derive(clap::Args)]
pub struct Peer {
    /// The coordinator's address
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7411")]
    coordinator: String,
    #[command(flatten)]
    secret: Secret,
}

#[derive(clap::Args)]
pub struct Secret {
    /// A file with the run's token, unless CHESSPRINT_TOKEN holds it
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl Service {
    pub fn execute(self, common: &Common) -> Result<()> {
        let network = network()?;
        match self {
            Self::Coordinator { run, listen, secret } => {
                let ((settings, init), given) = (run.settings(common, None)?, secret.given()?);
                let listener = network.block_on(bind(&listen))?;
                let coordinator =
                    Coordinator::open(job(&Dataset::open(&run.data)?, &run.out, settings, init))?;
                if coordinator.is_finished() {
                    return conclude(Ending::Finished, &run.out, common.output());
                }
                let token = given.map_or_else(|| own_token(&run.out.join("token")), Ok)?;
                tracing::info!("the coordinator listens on {}", listener.local_addr()?);
                let ending = network.block_on(async {
                    coordinator.serve(listener, token, platform::stop_request()?).await
                })?;
                conclude(ending, &run.out, common.output())
            }
            Self::Ingest { data, listen, advertise, peer } => {
                common.settings(&[])?;
                let (token, dataset) = (peer.secret.required()?, Dataset::open(&data)?);
                let listener = network.block_on(bind(&listen))?;
                let bound = listener.local_addr()?;
                if advertise.is_none() && bound.ip().is_unspecified() {
                    misuse!("workers cannot connect to {}: name this host with --advertise", bound.ip());
                }
                let address = advertise.map_or(bound.to_string(), |host| format!("{host}:{}", bound.port()));
                tracing::info!("the ingest service listens on {bound}");
                network.block_on(chessprint_ingest::service::serve(
                    dataset.into(),
                    listener,
                    address,
                    &peer.coordinator,
                    token,
                ))
            }
            Self::Worker { peer, computing } => {
                let runtime = common.settings(&[&computing])?.runtime;
                let backend = chessprint_models::Backend::open(&runtime)?;
                chessprint_trainer::work(
                    network.handle(),
                    &peer.coordinator,
                    &peer.secret.required()?,
                    backend,
                    &runtime,
                )
            }
        }
    }
}

async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

impl Secret {
    fn given(&self) -> Result<Option<Token>> {
        match &self.token_file {
            Some(path) => read_token(path).map(Some),
            None => env::var("CHESSPRINT_TOKEN")
                .ok()
                .map(|text| parse_token(&text, "CHESSPRINT_TOKEN"))
                .transpose(),
        }
    }

    fn required(&self) -> Result<Token> {
        let missing =
            || Usage("a token is needed: pass --token-file RUN/token, or set CHESSPRINT_TOKEN".into());
        Ok(self.given()?.ok_or_else(missing)?)
    }
}

/// The token that an earlier start left in the run's folder, or a new one.
fn own_token(path: &Path) -> Result<Token> {
    if !path.exists() {
        platform::write_private(path, Token::generate()?.reveal())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    read_token(path)
}

fn read_token(path: &Path) -> Result<Token> {
    parse_token(&String::from_utf8_lossy(&file::read(path)?), &path.display().to_string())
}

fn parse_token(text: &str, origin: &str) -> Result<Token> {
    Ok(Token::parse(text).ok_or_else(|| {
        Usage(format!("the token in {origin} must be 16 or more printable ASCII characters"))
    })?)
}
