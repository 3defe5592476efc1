//! What a run is given before its first step: made once, kept in its folder, and served to workers.

use anyhow::{Result, ensure};
use chessprint_proto::v1;
use chessprint_store::{Asset, Location, Run, RunInfo, file};

use crate::AssetMaker;

/// Makes those that `earlier`, the same run's record, does not vouch for. Each comes with its checksum.
pub fn prepare(
    run: &Run,
    makers: Vec<(Asset, AssetMaker<'_>)>,
    earlier: Option<RunInfo>,
) -> Result<Vec<(v1::Asset, Location)>> {
    let prepare = |(asset, make): (Asset, AssetMaker<'_>)| {
        let (location, name) = (run.asset(asset), asset.name());
        let checksum = match earlier.as_ref().and_then(|info| info.assets.get(name)) {
            Some(known) if location.read().is_ok_and(|bytes| file::checksum(&bytes) == *known) => {
                known.clone()
            }
            known => {
                let bytes = make()?;
                let checksum = file::checksum(&bytes);
                ensure!(
                    known.is_none_or(|known| *known == checksum) || !run.has_progress()?,
                    "{location} is damaged, and cannot be made the same again here: restore it, or choose another --out"
                );
                location.write(&bytes).map(|()| checksum)?
            }
        };
        Ok((v1::Asset { name: name.into(), checksum }, location))
    };
    makers.into_iter().map(prepare).collect()
}
