//! Embeds the git commit, for `--version` and stored files, and the enabled features, for `--version`.

use std::{env, fs, path::Path, process::Command};

/// What git prints, or `None` if it fails or this is no checkout.
fn git(arguments: &[&str]) -> Option<String> {
    // Unpacked inside some other repository, git would name that one's commit.
    if !Path::new(".git").exists() {
        return None;
    }
    let output = Command::new("git").args(arguments).output().ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Reads the commit from the files in .git: `cargo install --git` makes a checkout even where git is missing.
fn read_head() -> Option<String> {
    let head = fs::read_to_string(".git/HEAD").ok()?;
    match head.strip_prefix("ref: ") {
        Some(branch) => fs::read_to_string(Path::new(".git").join(branch.trim())).ok(),
        None => Some(head),
    }
}

/// An environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn main() {
    println!("cargo::rerun-if-env-changed=BUILD_COMMIT");
    // The reflog grows with every commit and checkout.
    if let Some(reflog) = git(&["rev-parse", "--git-path", "logs/HEAD"])
        && Path::new(&reflog).exists()
    {
        println!("cargo::rerun-if-changed={reflog}");
    }
    let commit = variable("BUILD_COMMIT").or_else(|| git(&["rev-parse", "HEAD"])).or_else(read_head);
    let features = variable("CARGO_CFG_FEATURE");
    println!("cargo::rustc-env=BUILT_COMMIT={:.12}", commit.as_deref().unwrap_or("unknown"));
    println!("cargo::rustc-env=BUILT_FEATURES={}", features.as_deref().unwrap_or("none"));
}
