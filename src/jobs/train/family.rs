//! Finds the Maias that a move model takes in.

use std::path::Path;

use anyhow::Result;
use chessprint_config as config;
use chessprint_models::moves::FamilyTensors;
use chessprint_store::Location;

/// As Maia's networks are published.
fn file_name(rating: u16) -> String {
    format!("maia-{rating}.pb.gz")
}

fn is_named_as_maia(path: &Path) -> bool {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let rating = name.strip_prefix("maia-").and_then(|rest| rest.strip_suffix(".pb.gz"));
    rating.is_some_and(|rating| rating.parse::<u16>().is_ok())
}

/// Those of `moves.family` that are in the folder of `base`, if that is a Maia and has any there beside itself.
pub fn beside(base: &Path, moves: &config::Moves) -> Result<FamilyTensors> {
    let mut family = FamilyTensors::default();
    if !is_named_as_maia(base) {
        return Ok(family);
    }
    let mut has_others = false;
    for &rating in &moves.family {
        let path = base.with_file_name(file_name(rating));
        let file = Location::parse(&path)?;
        if !family.ratings.contains(&rating) && file.exists()? {
            family.add(rating, &file.read()?, &file.to_string(), moves)?;
            has_others |= path != base;
        }
    }
    Ok(if has_others { family } else { FamilyTensors::default() })
}
