//! What a run is given before its first step: made once, kept in its folder, and served to workers.

use anyhow::{Result, ensure};
use chessprint_proto::v1;
use chessprint_store::{Asset, Place, Run, RunInfo, file};

use crate::Maker;

/// Makes those that `earlier`, the same run's record, does not vouch for. Each comes with its checksum.
pub fn prepare(
    run: &Run,
    makers: Vec<(Asset, Maker<'_>)>,
    earlier: Option<RunInfo>,
) -> Result<Vec<(v1::Asset, Place)>> {
    let prepare = |(asset, make): (Asset, Maker<'_>)| {
        let (place, name) = (run.asset(asset), asset.name());
        let checksum = match earlier.as_ref().and_then(|info| info.assets.get(name)) {
            Some(known) if place.read().is_ok_and(|bytes| file::checksum(&bytes) == *known) => known.clone(),
            known => {
                let bytes = make()?;
                let checksum = file::checksum(&bytes);
                ensure!(
                    known.is_none_or(|known| *known == checksum) || !run.has_progress()?,
                    "{place} is damaged, and cannot be made the same again here: restore it, or choose another --out"
                );
                place.write(&bytes).map(|()| checksum)?
            }
        };
        Ok((v1::Asset { name: name.into(), checksum }, place))
    };
    makers.into_iter().map(prepare).collect()
}
