use std::path::Path;

use anyhow::{Context, Result};
use chessprint_models::{Backend, StyleModel};
use chessprint_store::{
    Array, Place, TensorFile, file,
    folder::{self, Kind},
};
use serde::{Deserialize, Serialize};

use crate::{Profile, ranking};

const PLAYERS: &str = "players.safetensors";
const VECTORS: &str = "vectors";

/// Enrolled players, with the model that made their vectors.
pub struct Gallery {
    /// Queries must be embedded by this model...
    pub model: StyleModel,
    /// ...and with this many first moves ignored.
    pub skip_moves: u32,
    names: Vec<String>,
    vectors: Vec<f32>,
}

#[derive(Serialize, Deserialize)]
struct Info {
    /// The checksum of the model file, which is also in that file's name.
    model: String,
    skip_moves: u32,
    /// One for each row of the vectors.
    names: Vec<String>,
    games: Vec<usize>,
}

/// An enrolled player who resembles a query.
#[derive(Serialize)]
pub struct Match<'a> {
    /// Their name.
    pub player: &'a str,
    /// The cosine of the two vectors.
    pub score: f32,
}

fn model_name(checksum: &str) -> String {
    format!("model-{}.safetensors", checksum.replace(|c: char| !c.is_ascii_hexdigit(), ""))
}

impl Gallery {
    /// Writes a gallery into a claimed folder. One that was there stays whole until it is replaced.
    pub fn write(folder: &Path, model_file: &[u8], skip_moves: u32, profiles: &[Profile]) -> Result<()> {
        let model = file::checksum(model_file);
        let name = model_name(&model);
        let info = Info {
            model,
            skip_moves,
            names: profiles.iter().map(|profile| profile.name.clone()).collect(),
            games: profiles.iter().map(|profile| profile.games).collect(),
        };
        let shape = vec![profiles.len(), profiles.first().map_or(0, |profile| profile.vector.len())];
        let vectors =
            Array { shape, values: profiles.iter().flat_map(|profile| &profile.vector).copied().collect() };
        let players = TensorFile { info, arrays: [(VECTORS.into(), vectors)].into() }.encode()?;
        file::write(&folder.join(&name), model_file)?;
        file::write(&folder.join(PLAYERS), &players)?;
        let is_outdated =
            |other: &str| other != name && other.starts_with("model-") && other.len() == name.len();
        let mut outdated = std::fs::read_dir(folder)?
            .flatten()
            .filter(|entry| entry.file_name().to_str().is_some_and(is_outdated));
        outdated.try_for_each(|entry| file::remove(&entry.path()))
    }

    /// Opens a gallery, or the one inside a project folder.
    pub fn open(path: &Path, backend: Backend) -> Result<Self> {
        let folder = folder::find(&Place::parse(path)?, Kind::Gallery, PLAYERS)?;
        let TensorFile { info, mut arrays } = TensorFile::<Info>::read(&folder.join(PLAYERS))?;
        let model_file = folder.join(&model_name(&info.model));
        let model = StyleModel::decode(&model_file.read()?, &model_file.to_string(), backend)?;
        let vectors =
            arrays.remove(VECTORS).filter(|vectors| vectors.shape == [info.names.len(), model.width()]);
        let vectors =
            vectors.with_context(|| format!("{folder} is damaged: its vectors do not fit its model"))?.values;
        Ok(Self { model, skip_moves: info.skip_moves, names: info.names, vectors })
    }

    /// The `count` players nearest to a query, best first.
    pub fn nearest(&self, query: &Profile, count: usize) -> Vec<Match<'_>> {
        let scores = ranking::scores(&query.vector, &self.vectors);
        ranking::best(&scores, count)
            .into_iter()
            .map(|row| Match { player: &self.names[row], score: scores[row] })
            .collect()
    }
}
