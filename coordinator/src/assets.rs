//! A run's assets: files that are made before its first step, kept in its folder, and served to workers.

use anyhow::{Result, ensure};
use chessprint_proto::v1;
use chessprint_store::{Asset, Location, Run, RunInfo, file};

/// Makes an asset's bytes, which follow from the dataset and the settings.
pub type AssetMaker<'a> = Box<dyn FnOnce() -> Result<Vec<u8>> + 'a>;

/// An asset that is in the run's folder.
pub struct StoredAsset {
    /// Its name and checksum, by which workers ask for it.
    pub id: v1::Asset,
    pub location: Location,
}

/// Makes each asset, unless its file has the checksum in `earlier`, the record of an earlier start of the same run.
pub fn prepare(
    run: &Run,
    makers: Vec<(Asset, AssetMaker<'_>)>,
    earlier: Option<&RunInfo>,
) -> Result<Vec<StoredAsset>> {
    let mut assets = Vec::new();
    for (asset, make) in makers {
        let location = run.asset(asset);
        let recorded = earlier.and_then(|info| info.assets.get(asset.name())).map(String::as_str);
        let checksum = reuse_or_make(run, &location, recorded, make)?;
        assets.push(StoredAsset { id: v1::Asset { name: asset.name().into(), checksum }, location });
    }
    Ok(assets)
}

/// Returns the checksum of the file that is at `location` afterwards.
fn reuse_or_make(
    run: &Run,
    location: &Location,
    recorded_checksum: Option<&str>,
    make: AssetMaker<'_>,
) -> Result<String> {
    if let Some(recorded) = recorded_checksum
        && location.read().is_ok_and(|bytes| file::checksum(&bytes) == recorded)
    {
        return Ok(recorded.into());
    }
    let bytes = make()?;
    let checksum = file::checksum(&bytes);
    let has_changed = recorded_checksum.is_some_and(|recorded| recorded != checksum);
    ensure!(
        !has_changed || !run.has_progress()?,
        "{location} is damaged, and cannot be made the same again here: restore it, or choose another --out"
    );
    location.write(&bytes)?;
    Ok(checksum)
}
