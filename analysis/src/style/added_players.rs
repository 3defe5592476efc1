//! The players who were added to a gallery, and who must outlast a repeat of the command that made it.

use anyhow::{Context, Result, bail};
use chessprint_games::PlayerId;
use chessprint_store::NewerFormat;
use chessprint_telemetry::counted;

use super::{
    enrolment::PlayerIds,
    gallery::{MANIFEST_FILE, Manifest, is_model_file, is_profile_file},
    profile_file::ProfileStore,
};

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
    if old.enrolment_key() == rebuilt.enrolment_key() {
        count_missing(store, &added, new_players)
            .context("added players would be lost, which needs `enroll --replace`")?;
        return Ok(added);
    }
    // Files that cannot be read are no reason to keep a gallery that is to be replaced.
    let missing = count_missing(store, &added, new_players).unwrap_or(0);
    if missing > 0 {
        let players = counted(missing, "added player");
        tracing::warn!(
            "{folder} is replaced by another gallery, which lacks its {players}: add them again with --add"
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
