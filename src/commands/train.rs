use std::{future::pending, path::Path, sync::Arc};

use anyhow::Result;
use chessprint_coordinator::{Coordinator, Ending};
use chessprint_dataset::Dataset;
use chessprint_nn::device;
use chessprint_proto::{Meeting, Token, Wire};
use chessprint_store::{MetricsLog, Place, Run};
use chessprint_telemetry::counted;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::{
    options::{Common, Computing},
    output::Output,
    platform,
    recipe::Recipe,
    run_arguments::RunArguments,
    services::{ADDRESS_FILE, TOKEN_FILE, listen, network, token_in},
    workers::Post,
};

/// A process was asked to stop, and did so without losing work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interrupted(pub String);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub run: RunArguments,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let recipe = self.run.recipe(common, &self.computing)?;
        train(&network()?, &self.run.data, &self.run.out, &recipe, common.output())
    }
}

/// Trains with the three services that a cluster has, on loopback: two here, and each worker as a child.
pub fn train(network: &Runtime, data: &Path, out: &Path, recipe: &Recipe, output: Output) -> Result<()> {
    let settings = &recipe.settings;
    let devices = device::assign(settings.runtime.device, settings.runtime.workers)?;
    let dataset = Arc::new(Dataset::open(data)?);
    let coordinator = Coordinator::open(recipe.job(&dataset, out)?)?;
    if coordinator.is_finished() {
        return conclude(Ending::Finished, out, output);
    }
    let folder = Place::parse(out)?;
    let token = folder.path().map_or_else(Token::generate, token_in)?;
    let wire = Wire::new(&settings.services, Some(token).filter(|_| !settings.services.insecure))?;
    let (for_coordinator, for_ingest) = (listen(network, "127.0.0.1:0")?, listen(network, "127.0.0.1:0")?);
    let (address, ingest_address) =
        (for_coordinator.local_addr()?.to_string(), for_ingest.local_addr()?.to_string());
    if folder.path().is_some() {
        folder.join(ADDRESS_FILE).write(format!("{address}\n").as_bytes())?;
        tracing::info!(
            "the live page is {}, with the token in {}",
            wire.url(&address),
            folder.join(TOKEN_FILE)
        );
    }
    let post = |device| Post::new(&address, &wire, settings, device, coordinator.observer());
    let mut posts = devices.into_iter().map(post).collect::<Result<Vec<_>>>()?;

    let ending = network.block_on(async {
        let request = platform::stop_request()?;
        let ingest = chessprint_ingest::service::serve(
            dataset,
            for_ingest,
            ingest_address,
            Meeting::At(address),
            wire.clone(),
        );
        let failure = async {
            match tokio::try_join!(ingest, try_join_all(posts.iter_mut().map(Post::keep_filled))) {
                Ok(_) => pending().await,
                Err(error) => error,
            }
        };
        let ending = coordinator.serve(for_coordinator, wire, request, failure).await;
        for post in &mut posts {
            post.vacate().await;
        }
        ending
    })?;
    conclude(ending, out, output)
}

/// Says how a run ended.
pub fn conclude(ending: Ending, out: &Path, output: Output) -> Result<()> {
    if let Ending::Stopped(step) = ending {
        return Err(
            Interrupted(format!("the run is saved at step {step}, and the same command resumes it")).into()
        );
    }
    let run = Run::at(out)?;
    let steps = MetricsLog::read(&run.metrics())?;
    let seconds: f32 = steps.iter().map(|record| record.seconds).sum();
    let wait_share =
        steps.iter().map(|record| record.wait_seconds).sum::<f32>() / seconds.max(f32::MIN_POSITIVE);
    let loss = steps.last().map_or(f32::NAN, |record| record.loss);
    let row = json!({"model": run.model().to_string(), "steps": steps.len(), "loss": loss, "seconds": seconds, "wait_share": wait_share});
    output.result(&row, || {
        let (steps, waiting) = (counted(steps.len(), "step"), 100.0 * wait_share);
        [format!("Trained for {steps} in {seconds:.0} s ({waiting:.1}% of it waiting for data), to a loss of {loss:.3}.")]
    })
}
