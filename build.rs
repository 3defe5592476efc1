//! Gives `--version` and stored files the commit, and `--version` the features.

use std::{env, fs, path::Path, process::Command};

fn git(arguments: &[&str]) -> Option<String> {
    // Unpacked inside some other repository, git would name that one's commit.
    let output = Path::new(".git").exists().then(|| Command::new("git").args(arguments).output())?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

/// `cargo install --git` makes a plain checkout, and needs no git to do it.
fn without_git() -> Option<String> {
    let head = fs::read_to_string(".git/HEAD").ok()?;
    match head.strip_prefix("ref: ") {
        Some(branch) => fs::read_to_string(Path::new(".git").join(branch.trim())).ok(),
        None => Some(head),
    }
}

fn main() {
    println!("cargo::rerun-if-env-changed=BUILD_COMMIT");
    if let Some(log) = git(&["rev-parse", "--git-path", "logs/HEAD"]).filter(|log| Path::new(log).exists()) {
        println!("cargo::rerun-if-changed={log}");
    }
    let given = env::var("BUILD_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(|| git(&["rev-parse", "HEAD"])).or_else(without_git);
    let features = env::var("CARGO_CFG_FEATURE").ok().filter(|features| !features.is_empty());
    println!("cargo::rustc-env=BUILT_COMMIT={:.12}", commit.as_deref().unwrap_or("unknown"));
    println!("cargo::rustc-env=BUILT_FEATURES={}", features.as_deref().unwrap_or("none"));
}
