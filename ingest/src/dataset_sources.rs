//! What must hold where a dataset is among the sources of another.

use std::fs;

use anyhow::Result;
use chessprint_config::{Select, misuse};
use chessprint_dataset::Source;
use chessprint_store::Location;

use crate::version_1::Version1Dataset;

/// Refuses to replace a dataset that is being read, or to know one player by two names.
pub fn check(sources: &[Source], select: &Select, destination: &Location) -> Result<()> {
    let has_key = !select.pseudonymise.is_empty();
    let has_real_names = |source: &Source| source.dataset().is_none_or(|dataset| !dataset.has_pseudonyms());
    for source in sources {
        let Some(dataset) = source.dataset() else { continue };
        let name = source.name();
        if is_same_folder(dataset.dataset().folder(), destination) {
            misuse!("{name} is a source, and would be lost if its replacement failed: choose another --out");
        }
        if dataset.has_pseudonyms() && !has_key && sources.iter().any(has_real_names) {
            misuse!(
                "{name} has pseudonyms, and other sources have real names: add --pseudonymise with the key that it was made with"
            );
        }
        if dataset.has_pseudonyms() && has_key {
            tracing::warn!(
                "{name} keeps the pseudonyms that it has, which match others only under the key that made them"
            );
        }
        if sources.len() > 1
            && dataset.may_have_respelled_names()
            && Version1Dataset::find(dataset.dataset().folder()).is_some()
        {
            tracing::warn!(
                "{name} is of format version 1, where names such as `Alder,Ann` gave other hashes: their games without ids may be kept twice, and their pseudonyms differ"
            );
        }
        if !dataset.has_pseudonyms() && has_key && sources.iter().any(|other| other.dataset().is_none()) {
            tracing::warn!("under new pseudonyms, a game that is both in {name} and in a file is kept twice");
        }
    }
    Ok(())
}

fn is_same_folder(first: &Location, second: &Location) -> bool {
    match (first.path(), second.path()) {
        (Some(first), Some(second)) => fs::canonicalize(first).ok() == fs::canonicalize(second).ok(),
        _ => first.to_string() == second.to_string(),
    }
}
