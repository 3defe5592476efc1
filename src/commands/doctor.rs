use anyhow::{Result, ensure};
use chessprint_nn::{
    Backend,
    check::{self, Finding},
    device::{self, Library, Opened},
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
        for Library { name: library, version } in device::libraries() {
            output.result(&json!({"library": library, "version": version}), || {
                [format!("{library:<12} {}", version.as_deref().unwrap_or("loaded, but gives no version"))]
            })?;
        }
        let gpus = device::gpus();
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

        if settings.runtime.plain && backend.gpu().is_some() {
            return output.say("\nWith --plain no kernel is loaded, so none is checked.");
        }
        output.say("\nEach operation's distance from its reference form, forward and backward:")?;
        let fails_at_start_up = findings.iter().any(|finding| !finding.holds);
        let findings = match backend {
            _ if fails_at_start_up => findings,
            Backend::Gpu(_) => check::compare_thoroughly(backend),
            Backend::Cpu | Backend::Reference => check::compare_thoroughly(Backend::Cpu),
        };
        for Finding { kind, error, holds } in &findings {
            let name = kind.label();
            let row = json!({"operation": name, "holds": holds, "error": error.as_ref().ok(), "failure": error.as_ref().err()});
            let found = error.as_ref().map_or_else(String::clone, |error| format!("{error:.1e}"));
            output.result(&row, || {
                [format!("  {name:<12} {:<5} {found}", if *holds { "ok" } else { "WRONG" })]
            })?;
        }
        let wrong = findings.iter().filter(|finding| !finding.holds).count();
        let remedy =
            if fails_at_start_up { "their slower reference forms will be used" } else { "use --plain" };
        ensure!(wrong == 0, "{} failed the check: {remedy}", counted(wrong, "operation"));
        Ok(())
    }
}
