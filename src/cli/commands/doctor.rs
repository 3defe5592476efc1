use anyhow::{Result, ensure};
use chessprint_nn::{
    Backend,
    check::{self, Finding},
    device::{self, Library, Opened},
};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::cli::{
    flags::{Common, DeviceFlags},
    output::Output,
    table::indented,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    device: DeviceFlags,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let settings = common.settings(&[&self.device])?;
        print_machine(output)?;
        let Opened { backend, description, findings } = Backend::inspect(&settings.runtime)?;
        output.result(&json!({"device": description}), || [format!("device       {description}")])?;
        if settings.runtime.plain && backend.gpu().is_some() {
            output.say("")?;
            return output.say("With --plain no kernel is loaded, so none is checked.");
        }

        let fails_at_start_up = findings.iter().any(|finding| !finding.holds);
        let findings = match backend {
            _ if fails_at_start_up => findings,
            Backend::Gpu(_) => check::compare_thoroughly(backend),
            Backend::Cpu | Backend::Reference => check::compare_thoroughly(Backend::Cpu),
        };
        print_findings(&findings, output)?;
        let wrong = findings.iter().filter(|finding| !finding.holds).count();
        let remedy =
            if fails_at_start_up { "their slower reference forms will be used" } else { "use --plain" };
        ensure!(wrong == 0, "{} failed the check: {remedy}", counted(wrong, "operation"));
        Ok(())
    }
}

/// Each line is printed as soon as it is known, since the next call into a broken driver may not return.
fn print_machine(output: Output) -> Result<()> {
    for Library { name, version } in device::libraries() {
        let words = format!("{name:<12} {}", version.as_deref().unwrap_or("loaded, but gives no version"));
        output.result(&json!({"library": name, "version": version}), || [words])?;
    }
    match device::gpus() {
        Ok(count) => {
            output.result(&json!({"gpus": count, "reason": null}), || [format!("GPUs         {count}")])
        }
        Err(reason) => {
            output.result(&json!({"gpus": 0, "reason": reason}), || [format!("GPUs         none: {reason}")])
        }
    }
}

fn print_findings(findings: &[Finding], output: Output) -> Result<()> {
    let mut table = Vec::new();
    for Finding { kind, error, holds } in findings {
        let name = kind.label();
        let distance = error.as_ref().ok();
        let failure = error.as_ref().err();
        output.data(&json!({"operation": name, "holds": holds, "error": distance, "failure": failure}))?;
        let verdict = if *holds { "ok" } else { "WRONG" };
        let detail = match error {
            Ok(distance) => format!("{distance:.1e}"),
            Err(failure) => failure.clone(),
        };
        table.push([name, verdict.into(), detail]);
    }
    output.say("")?;
    output.say("Each operation's distance from its reference form, forward and backward:")?;
    output.say_all(indented(table, 3))
}
