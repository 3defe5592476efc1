use anyhow::Result;
use chessprint_coordinator::Ending;
use chessprint_telemetry::counted;
use futures_util::future::try_join_all;

use crate::{
    Trained,
    cli::{
        flags::{Common, DeviceFlags},
        output::Output,
        platform,
        run_flags::RunFlags,
        services::token_from_variable,
        supervisor::WorkerSupervisor,
    },
    jobs::{
        connections::io_runtime,
        train::{LocalRun, Recipe},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let recipe = self.run.recipe(common, &self.device)?;
        print(&train(&recipe)?, common.output())
    }
}

/// Trains as the library does, but each worker is a child process, which is replaced if it dies, and a signal stops
/// the run.
pub fn train(recipe: &Recipe) -> Result<Trained> {
    let runtime = io_runtime()?;
    let Some(run) = LocalRun::open(recipe, &runtime, token_from_variable()?)? else {
        return Trained::after(Ending::Finished, &recipe.out);
    };
    let mut supervisors = Vec::new();
    for &device in &run.devices {
        supervisors.push(WorkerSupervisor::new(&run, &recipe.settings, device)?);
    }
    let stop = platform::stop_request()?;
    let ending = runtime.block_on(async {
        let workers = try_join_all(supervisors.iter_mut().map(WorkerSupervisor::keep_running));
        let ending = run.serve(stop, workers).await;
        for supervisor in &mut supervisors {
            supervisor.kill().await;
        }
        ending
    })?;
    Trained::after(ending, &recipe.out)
}

pub fn print(trained: &Trained, output: Output) -> Result<()> {
    let Trained { seconds, loss, .. } = trained;
    let steps = counted(trained.steps, "step");
    let waiting = 100.0 * trained.wait_share;
    output.result(trained, || {
        [format!("Trained for {steps} in {seconds:.0} s ({waiting:.1}% of it waiting for data), to a loss of {loss:.3}.")]
    })
}
