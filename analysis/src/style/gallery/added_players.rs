//! The players who were added to a gallery, and who must outlast a repeat of the command that made it.

use anyhow::{Context, Result, bail};
use chessprint_config::misuse;
use chessprint_games::PlayerId;
use chessprint_store::NewerFormat;
use chessprint_telemetry::counted;

use super::{
    blocks::PlayerIds,
    manifest::{MANIFEST_FILE, Manifest, is_model_file, is_profile_file},
};
use crate::style::profile_file::ProfileStore;

/// The files of added players that the new gallery, `rebuilt`, takes over from the one in the folder, if there is one.
///
/// A repeat of the enrolment that made the gallery keeps them, or fails. Any other was asked to replace it, and warns.
pub fn files_to_keep(
    store: &ProfileStore,
    rebuilt: &Manifest,
    new_players: &PlayerIds,
) -> Result<Vec<String>> {
    let folder = &store.folder;
    let old = match Manifest::read(folder) {
        Ok(old) => old,
        Err(error) if error.is::<NewerFormat>() => return Err(error),
        Err(error) if may_hold_other_players(store, rebuilt)? => {
            bail!(
                "{error:#}; {folder} may hold added players, so restore that file, or drop them with `enroll --replace`"
            )
        }
        Err(_) => return Ok(Vec::new()),
    };
    let added = old.added_files();
    let missing = count_missing(store, &added, new_players);
    let is_compatible = old.model == rebuilt.model && old.skip_moves == rebuilt.skip_moves;
    let is_repeat = match old.enrolment_key() {
        Some(key) => Some(key) == rebuilt.enrolment_key() || old.made_by == rebuilt.made_by,
        None => is_compatible,
    };
    if old.has_merged && is_repeat {
        misuse!(
            "games have been merged into {folder}, and would be lost: it is left as it is. Add to it with `enroll --merge`, or drop them with `enroll --replace`"
        );
    }
    if old.has_merged {
        tracing::warn!(
            "{folder} is replaced by another gallery, which has only the games that are given now"
        );
    }
    if !is_repeat {
        // Files that cannot be read are no reason to keep a gallery that is to be replaced.
        let players = match missing {
            Ok(0) => return Ok(Vec::new()),
            Ok(missing) => counted(missing, "added player"),
            Err(_) => "added players".into(),
        };
        tracing::warn!(
            "{folder} is replaced by another gallery, which lacks its {players}: add them again with --add"
        );
        return Ok(Vec::new());
    }
    let missing = missing.context("added players would be lost, which needs `enroll --replace`")?;
    if is_compatible {
        return Ok(added);
    }
    if missing > 0 {
        misuse!(
            "the model has changed, so {folder} would lose its {}: drop them with `enroll --replace`, and add them again",
            counted(missing, "added player")
        );
    }
    Ok(Vec::new())
}

/// How many players of these files are not among `players`.
fn count_missing(store: &ProfileStore, files: &[String], players: &PlayerIds) -> Result<usize> {
    let mut missing = 0;
    for file in files {
        let names = store.names(file)?;
        missing += names.iter().flatten().filter(|name| !players.contains(&PlayerId::new(name))).count();
    }
    Ok(missing)
}

/// For a folder with no readable manifest: whether it once was a gallery, and has vectors that `rebuilt` does not.
fn may_hold_other_players(store: &ProfileStore, rebuilt: &Manifest) -> Result<bool> {
    let names = store.folder.list()?;
    let was_published = names.iter().any(|name| name == MANIFEST_FILE || is_model_file(name));
    Ok(was_published && names.iter().any(|name| is_profile_file(name) && !rebuilt.files.contains(name)))
}
