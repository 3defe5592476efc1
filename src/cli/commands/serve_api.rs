use anyhow::Result;
use chessprint_config::misuse;
use chessprint_telemetry::hide_progress_bars;

use crate::{
    api::{self, ModelPaths, Models},
    cli::{
        flags::{Common, DeviceFlags},
        platform,
        services::{TOKEN_VARIABLE, TokenFlags},
    },
    jobs::connections::{io_runtime, listen},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    models: ModelPaths,
    /// Where to listen
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:7420", help_heading = "Services")]
    listen: String,
    #[command(flatten)]
    token: TokenFlags,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let options = common.options(&[&self.device, &self.token.security])?;
        let settings = options.settings()?;
        let transport = self.token.transport_or(&settings.services, || {
            misuse!("a token of 16 or more characters is needed: pass --token-file, or set {TOKEN_VARIABLE}")
        })?;
        hide_progress_bars();
        // It listens only once it can answer, so that `/healthz` also says that it is ready.
        let models = Models::load(&self.models, &options)?;
        let runtime = io_runtime()?;
        let listener = listen(&runtime, &self.listen)?;
        let stop = platform::stop_request()?;
        tracing::info!("the query service listens on {}", listener.local_addr()?);
        let served = runtime.block_on(api::serve(models, settings, transport, listener, stop));
        // A gallery that is being loaded is no longer wanted.
        runtime.shutdown_background();
        served
    }
}
