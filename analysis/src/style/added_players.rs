//! The players who were added to a gallery, and who must outlast its being made again.

use anyhow::{Context, Result, bail};
use chessprint_config::misuse;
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
/// It fails if any added player who is not among `new_players` would be lost.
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
    let mut missing = 0_usize;
    for name in &added {
        let names =
            store.names(name).context("added players would be lost, which needs `enroll --replace`")?;
        missing += names.iter().flatten().filter(|name| !new_players.contains(&PlayerId::new(name))).count();
    }
    if missing == 0 {
        return Ok(Vec::new());
    }
    if old.model != rebuilt.model || old.skip_moves != rebuilt.skip_moves {
        misuse!(
            "{folder} has {} from another model or --skip-moves: enrol into another folder, or drop them with `enroll --replace`",
            counted(missing, "added player")
        );
    }
    Ok(added)
}

/// For a folder with no readable manifest: whether it once was a gallery, and has vectors that `rebuilt` does not.
fn may_hold_other_players(store: &ProfileStore, rebuilt: &Manifest) -> Result<bool> {
    let names = store.folder.list()?;
    let was_published = names.iter().any(|name| name == MANIFEST_FILE || is_model_file(name));
    Ok(was_published && names.iter().any(|name| is_profile_file(name) && !rebuilt.files.contains(name)))
}
