mod text;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use chessprint_config::Services;
use chessprint_coordinator::StoredStatus;
use chessprint_proto::{
    MAX_MESSAGE, Token, Transport, describe, is_wrong_token,
    v1::{Nothing, RunStatus, coordinator_client::CoordinatorClient},
    within,
};
use chessprint_store::{Lease, Location, Run, folder::Kind};

use crate::{
    cli::{flags::Common, output::Output, services::TokenFlags},
    jobs::connections::{ADDRESS_FILE, TOKEN_FILE, io_runtime, read_token},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The coordinator's HOST:PORT, its rendezvous file, or a folder that holds `address` and `token`; or the run, even
    /// one that has ended
    address: String,
    /// Exit with 1 if the run is stalled or has failed
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    token: TokenFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let services = common.settings(&[&self.token.security])?.services;
        let status = match self.find_run()? {
            Some(run) => self.status_of_run(&run, &services, common.output())?,
            None => self.ask(&self.given_address()?, &services)?,
        };
        print(&status, common.output())?;
        if self.check && ["stalled", "failed"].contains(&status.state.as_str()) {
            bail!("{}: {}", text::headline(&status), status.bottleneck);
        }
        Ok(())
    }

    /// The argument as a folder, and the run that a project or a Slurm launch keeps inside it.
    fn folders(&self) -> [PathBuf; 2] {
        let path = Path::new(&self.address);
        [path.into(), path.join(Kind::Run.name())]
    }

    fn find_run(&self) -> Result<Option<Run>> {
        for folder in self.folders() {
            let run = Run::at(&folder)?;
            if run.has_begun()? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// The argument itself, or what the file that it names or holds says.
    fn given_address(&self) -> Result<String> {
        let path = Path::new(&self.address);
        let in_folders = self.folders().map(|folder| folder.join(ADDRESS_FILE));
        let Some(file) = in_folders.iter().map(PathBuf::as_path).chain([path]).find(|file| file.is_file())
        else {
            let is_folder = path.is_dir() || Location::parse(path)?.path().is_none();
            ensure!(!is_folder, "{} holds no run that has begun, and no `{ADDRESS_FILE}` file", self.address);
            return Ok(self.address.clone());
        };
        let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(text.trim().into())
    }

    /// From the run's coordinator if that answers, and otherwise from its folder. If the coordinator has gone without
    /// a word, this prints the last status and fails.
    fn status_of_run(&self, run: &Run, services: &Services, output: Output) -> Result<RunStatus> {
        let stored = StoredStatus::of(run)?;
        if stored.has_ended() {
            return Ok(stored.status);
        }
        let address =
            if stored.address.is_empty() { self.given_address() } else { Ok(stored.address.clone()) };
        let failure = match address.and_then(|address| self.ask(&address, services)) {
            Ok(live) if stored.written_at.is_none() || live.run == stored.status.run => return Ok(live),
            Ok(live) => anyhow!("its address now belongs to {}", live.run),
            Err(failure) => failure,
        };
        if stored.written_at.is_none() {
            ensure!(!self.check, "{} is unfinished, and has no stored status: {failure:#}", run.folder());
            return Ok(stored.status);
        }
        if Lease::is_being_renewed(run.folder())? {
            return Ok(StoredStatus::of(run)?.status);
        }
        print(&stored.into_abandoned(), output)?;
        let gone = format!("the coordinator of {} is gone", run.folder());
        Err(if self.tokens()?.is_empty() { anyhow!(gone) } else { anyhow!("{gone}: {failure:#}") })
    }

    /// The token that was given, and then those in the folders.
    fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens = Vec::from_iter(self.token.given()?);
        // One that belongs to another user cannot be read, and the stored status may do without it.
        tokens.extend(self.folders().iter().filter_map(|folder| read_token(&folder.join(TOKEN_FILE)).ok()));
        Ok(tokens)
    }

    /// With each token in turn, until one is accepted.
    fn ask(&self, address: &str, services: &Services) -> Result<RunStatus> {
        let mut transports = Vec::new();
        for token in self.tokens()? {
            transports.push(Transport::new(services, Some(token))?);
        }
        if transports.is_empty() {
            transports.push(self.token.transport(services)?);
        }
        let runtime = io_runtime()?;
        let mut cause = String::new();
        for transport in transports {
            let _inside_runtime = runtime.enter();
            let mut client =
                CoordinatorClient::new(transport.connect(address)?).max_decoding_message_size(MAX_MESSAGE);
            match runtime.block_on(within(transport.deadlines().ping, client.get_status(Nothing {}))) {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => {
                    cause = describe(&status);
                    if !is_wrong_token(&status) {
                        break;
                    }
                }
            }
        }
        bail!("no status from a coordinator at {address}: {cause}")
    }
}

fn print(status: &RunStatus, output: Output) -> Result<()> {
    output.result(status, || text::lines(status))
}
