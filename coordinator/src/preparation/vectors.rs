//! The players' frozen style vectors: which blocks are missing, who is embedding them, and serving those that are saved.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context, Result, ensure};
use chessprint_config::{Settings, Train};
use chessprint_proto::v1::{Pick, Preparation, Shard};
use chessprint_store::{Array, Lease, Location, Run, Seed, TensorFile, VECTOR_FOLDS, file};
use quick_cache::sync::Cache;
use rand::seq::index;

use super::current_files;

/// Players in a block, which is the unit of work and of saving.
const BLOCK_PLAYERS: usize = 32;
/// The most games of a player that are embedded. With one fold left out, that gives each vector about the 100 of the
/// thesis (see docs/results.md).
const MAX_GAMES: usize = 133;
/// The blocks that are kept in memory take at most this.
const CACHE_BYTES: usize = 1 << 30;
const TENSOR: &str = "vectors";
/// Among the assets of a run of format version 1, the file with all its vectors.
const VERSION_1_FILE: &str = "vectors.safetensors";

pub struct VectorStore {
    folder: Location,
    lease: Arc<Lease>,
    /// Of each block's file name.
    prefix: String,
    /// Each player's number of games.
    counts: Vec<u32>,
    train: Train,
    /// The length of each vector.
    width: usize,
    work: Mutex<Work>,
    blocks: Cache<usize, Arc<[f32]>>,
}

#[derive(Default)]
struct Work {
    missing: BTreeSet<usize>,
    /// The generation that `unclaimed` is about.
    generation: u64,
    /// Those of `missing` that no member has been given.
    unclaimed: BTreeSet<usize>,
}

impl VectorStore {
    /// Finds out which blocks the run has. `is_continued` is whether what the folder held before is of this same run.
    pub fn open(
        run: &Run,
        lease: Arc<Lease>,
        fingerprint: &str,
        counts: Vec<u32>,
        settings: &Settings,
        is_continued: bool,
    ) -> Result<Self> {
        let Settings { model, train, .. } = settings;
        let inputs = (fingerprint, &model.moves.style, train.split_seed, train.reserve);
        let block_bytes = BLOCK_PLAYERS * VECTOR_FOLDS * model.embedding * size_of::<f32>();
        let store = Self {
            folder: run.prepared(),
            lease,
            prefix: format!("vectors-{}-", file::checksum(format!("{inputs:?}").as_bytes())),
            counts,
            train: train.clone(),
            width: model.embedding,
            work: Mutex::default(),
            blocks: Cache::new(CACHE_BYTES.div_ceil(block_bytes)),
        };
        let saved: BTreeSet<_> = current_files(run, &store.prefix)?.into_iter().collect();
        let blocks = 0..store.counts.len().div_ceil(BLOCK_PLAYERS);
        store.work().missing = blocks.filter(|&block| !saved.contains(&store.file_name(block))).collect();

        let version_1 = run.assets().join(VERSION_1_FILE);
        if !is_continued {
            version_1.remove()?;
        } else if store.prepared_players() < store.players() && version_1.exists()? {
            store.take_over(&version_1)?;
        }
        Ok(store)
    }

    /// Cuts a file of all the vectors into blocks.
    fn take_over(&self, whole: &Location) -> Result<()> {
        let values = match self.decode(&whole.read()?, whole, self.counts.len()) {
            Ok(values) => values,
            Err(error) => {
                tracing::warn!("{error:#}; the vectors are made again");
                return Ok(());
            }
        };
        for (block, values) in values.chunks(BLOCK_PLAYERS * self.player_length()).enumerate() {
            self.save(block, values.into())?;
        }
        Ok(())
    }

    pub fn players(&self) -> usize {
        self.counts.len()
    }

    /// The players whose vectors are saved.
    pub fn prepared_players(&self) -> usize {
        self.players() - self.work().missing.iter().map(|&block| self.players_of(block).len()).sum::<usize>()
    }

    /// What a member of this generation should do next. A new generation may be given any missing block again.
    pub fn claim(&self, generation: u64) -> Preparation {
        let mut work = self.work();
        if work.generation != generation {
            work.generation = generation;
            work.unclaimed = work.missing.clone();
        }
        let Some(block) = work.unclaimed.pop_first() else {
            return Preparation { is_done: work.missing.is_empty(), ..Preparation::default() };
        };
        let shards = self.players_of(block).map(|player| self.shard(player)).collect();
        Preparation { is_done: false, block: block as u32, shards }
    }

    /// Some of a player's games that are not reserved, whole.
    fn shard(&self, player: usize) -> Shard {
        let available = self.train.unreserved(self.counts[player]) as usize;
        let mut rng = Seed(self.train.split_seed).of("vectors").at(player as u64).rng();
        let ordinals = index::sample(&mut rng, available, available.min(MAX_GAMES));
        let picks = ordinals.into_iter().map(|ordinal| Pick {
            player: player as u32,
            ordinal: ordinal as u32,
            ..Pick::default()
        });
        Shard { picks: picks.collect(), wants_rows: true, ..Shard::default() }
    }

    /// Whether `values` could be those of `block`.
    pub fn fits(&self, block: usize, values: &[f32]) -> bool {
        !values.is_empty()
            && values.len() == self.players_of(block).len() * self.player_length()
            && values.iter().all(|value| value.is_finite())
    }

    /// A block that is already saved stays as it is, since steps may have been taken with it.
    pub fn save(&self, block: usize, values: Vec<f32>) -> Result<()> {
        if !self.work().missing.contains(&block) {
            return Ok(());
        }
        let array = Array { shape: vec![self.players_of(block).len(), VECTOR_FOLDS, self.width], values };
        let bytes = TensorFile { info: (), arrays: [(TENSOR.into(), array)].into() }.encode()?;
        self.lease.check()?;
        self.folder.join(&self.file_name(block)).write(&bytes)?;
        let mut work = self.work();
        work.missing.remove(&block);
        work.unclaimed.remove(&block);
        Ok(())
    }

    /// (players, folds, width). If a block turns out to be damaged, it and any like it count as missing from then on.
    pub fn vectors(&self, players: &[u32]) -> Result<Vec<f32>> {
        let mut values = Vec::new();
        for &player in players {
            let block = player as usize / BLOCK_PLAYERS;
            ensure!(
                !self.work().missing.contains(&block),
                "the vectors of player {player} are still to be made"
            );
            let block_values = self.cached(block).inspect_err(|_| self.find_damage())?;
            let first = player as usize % BLOCK_PLAYERS * self.player_length();
            values.extend_from_slice(&block_values[first..][..self.player_length()]);
        }
        Ok(values)
    }

    /// Reads every block, so that the team is held up once and not once for each.
    fn find_damage(&self) {
        for block in 0..self.players().div_ceil(BLOCK_PLAYERS) {
            if !self.work().missing.contains(&block) {
                let _ = self.cached(block);
            }
        }
    }

    fn cached(&self, block: usize) -> Result<Arc<[f32]>> {
        self.blocks.get_or_insert_with(&block, || self.load(block))
    }

    fn load(&self, block: usize) -> Result<Arc<[f32]>> {
        let location = self.folder.join(&self.file_name(block));
        let bytes = if location.exists()? { location.read()? } else { Vec::new() };
        let values = self.decode(&bytes, &location, self.players_of(block).len());
        if let Err(error) = &values {
            tracing::warn!("{error:#}; it is made again");
            let mut work = self.work();
            work.missing.insert(block);
            work.unclaimed.insert(block);
        }
        Ok(values?.into())
    }

    fn decode(&self, bytes: &[u8], location: &Location, players: usize) -> Result<Vec<f32>> {
        let array = TensorFile::<()>::decode(bytes, &location.to_string())?.arrays.remove(TENSOR);
        let array = array.filter(|array| array.shape == [players, VECTOR_FOLDS, self.width]);
        Ok(array.with_context(|| format!("{location} is damaged"))?.values)
    }

    fn players_of(&self, block: usize) -> Range<usize> {
        let first = block * BLOCK_PLAYERS;
        first..self.players().min(first + BLOCK_PLAYERS)
    }

    /// The values of one player.
    fn player_length(&self) -> usize {
        VECTOR_FOLDS * self.width
    }

    fn file_name(&self, block: usize) -> String {
        format!("{}{block:05}.safetensors", self.prefix)
    }

    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
