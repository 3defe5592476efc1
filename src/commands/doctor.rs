use anyhow::{Result, ensure};
use chessprint_models::{
    Backend,
    backend::{self, Opened},
    check::{self, Finding},
};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::options::{Common, Computing};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, output) = (common.settings(&[&self.computing])?, common.output());
        for (library, version) in backend::libraries() {
            output.result(&json!({"library": library, "version": version}), || {
                [format!("{library:<12} {}", version.as_deref().unwrap_or("loaded, but gives no version"))]
            })?;
        }
        let gpus = backend::gpus();
        output.result(
            &json!({"gpus": gpus.as_ref().unwrap_or(&0), "reason": gpus.as_ref().err()}),
            || {
                [format!(
                    "GPUs         {}",
                    gpus.as_ref().map_or_else(|reason| format!("none: {reason}"), usize::to_string)
                )]
            },
        )?;
        let Opened { backend, description, findings } = Backend::inspect(&settings.runtime)?;
        output.result(&json!({"device": description}), || [format!("device       {description}")])?;

        output.say("\nEach operation's distance from its plain twin, forward and backward:")?;
        let findings = if backend.gpu().is_some() { findings } else { check::compare(Backend::Fused) };
        for Finding { op, error, holds } in &findings {
            let name = format!("{op:?}");
            let row = json!({"operation": name, "holds": holds, "error": error.as_ref().ok(), "failure": error.as_ref().err()});
            let found = error.as_ref().map_or_else(String::clone, |error| format!("{error:.1e}"));
            output.result(&row, || {
                [format!("  {name:<12} {:<5} {found}", if *holds { "ok" } else { "WRONG" })]
            })?;
        }
        let wrong = findings.iter().filter(|finding| !finding.holds).count();
        let remedy = if backend.gpu().is_some() { "their slower twins will be used" } else { "use --plain" };
        ensure!(wrong == 0, "{} failed the check: {remedy}", counted(wrong, "operation"));
        Ok(())
    }
}
