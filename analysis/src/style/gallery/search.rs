//! The enrolled players nearest to some queries.

use std::ops::Range;

use anyhow::Result;
use arrow_array::StringArray;
use chessprint_config as config;
use chessprint_models::{LikelihoodRatios, Opening, ScoreParts};
use chessprint_nn::Matrix;
use chessprint_telemetry::{Progress, Unit};
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::{
    Gallery,
    index::{self, Index, Scored, Shortlist, WhenMissing},
};
use crate::{
    opening_lines::OpeningLines,
    style::{
        common_lines::{CommonLine, common_lines},
        posterior::{Posterior, Prior, likelihood_ratio},
        profile::Profile,
        profile_file::ProfileFile,
    },
};

/// Enrolled players who are scored at once: few enough to stay in the processor's cache.
const TILE_PLAYERS: usize = 128;

/// Who one query may be.
pub struct Identification<'a> {
    /// As the query's games name them.
    pub player: &'a str,
    /// How many games are in the query.
    pub games: u32,
    /// By falling score.
    pub matches: Vec<Match>,
    /// `None` if "nobody in this gallery" is likelier than any one player.
    pub likeliest: Option<String>,
    /// That it is the likeliest of the enrolled players, who need not be among the matches.
    pub likeliest_probability: Option<f64>,
    /// That the player is not enrolled. `None` if the model has no calibration.
    pub nobody_probability: Option<f64>,
    /// The query's games that are also behind an enrolled vector.
    pub enrolled_games: usize,
}

/// An enrolled player who resembles a query.
pub struct Match {
    /// Their name.
    pub player: String,
    /// The cosine of the two vectors.
    pub score: f32,
    /// That the query's games are theirs. `None` if the model has no calibration.
    pub probability: Option<f64>,
    /// How many games are behind their vector.
    pub games: u32,
    /// Why they resemble the query.
    pub reasons: Reasons,
}

/// What a query and an enrolled player have in common.
#[derive(Default)]
pub struct Reasons {
    /// These add up to the score.
    pub score_parts: ScoreParts,
    /// The query is each line's first player.
    pub lines: Vec<CommonLine>,
}

/// What a gallery keeps in memory between searches.
pub(super) enum Searchable {
    /// Every file of a small gallery.
    Files(Vec<ProfileFile>),
    Index(Box<Index>),
    /// A large gallery with no index is read for each search.
    Nothing,
}

impl Searchable {
    /// The players of one of the gallery's files, if they are in memory.
    pub fn names(&self, file: usize) -> Option<&StringArray> {
        match self {
            Self::Files(files) => Some(&files[file].names),
            Self::Index(index) => Some(index.names(file)),
            Self::Nothing => None,
        }
    }
}

impl Gallery {
    /// Reads what searching needs now, and makes in memory any index that is missing. For a gallery that is asked often.
    pub fn preload(&self) -> Result<()> {
        self.load(WhenMissing::Build).map(drop)
    }

    pub(super) fn searchable(&self) -> Result<&Searchable> {
        self.load(WhenMissing::GiveUp)
    }

    fn load(&self, when_missing: WhenMissing) -> Result<&Searchable> {
        if let Some(searchable) = self.searchable.get() {
            return Ok(searchable);
        }
        let searchable = if self.players() <= index::MAX_PLAYERS_WITHOUT {
            Searchable::Files(self.profile_files().collect::<Result<_>>()?)
        } else {
            match Index::open(&self.store, &self.manifest.files, when_missing)? {
                Some(index) => Searchable::Index(index.into()),
                None => Searchable::Nothing,
            }
        };
        Ok(self.searchable.get_or_init(|| searchable))
    }

    /// The `count` nearest players to each query, and at least one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn identify<'a>(
        &self,
        queries: &'a [Profile],
        count: usize,
        settings: &config::Identify,
    ) -> Result<Vec<Identification<'a>>> {
        let search = Search::new(self, queries, count.max(1));
        let results = match if settings.exact { &Searchable::Nothing } else { self.searchable()? } {
            Searchable::Files(files) => search.in_files(files, |file| Ok(search.search_file(file)))?,
            Searchable::Index(index) => search.in_index(index)?,
            Searchable::Nothing => search
                .in_files(&self.manifest.files, |name| Ok(search.search_file(&self.store.open(name)?)))?,
        };
        let identify = |(query, result)| search.identification(query, result, settings.prior);
        Ok(queries.iter().zip(results).map(identify).collect())
    }
}

/// A match whose probability is not known until every file has been searched.
struct Neighbour {
    player: String,
    score: f32,
    games: u32,
    likelihood_ratio: f64,
    /// Their row in their file, or their number in the index.
    row: usize,
    /// Filled in once the nearest in that file or index are known.
    reasons: Reasons,
}

/// What has been found for one query in some of the files.
#[derive(Default)]
struct PartialResult {
    /// By falling score. Of equal scores the earlier comes first.
    nearest: Vec<Neighbour>,
    posterior: Posterior,
    /// The player with the posterior's best ratio.
    likeliest: String,
    /// The hashes of the query's games that are also an enrolled player's.
    shared_games: HashSet<u64>,
}

impl PartialResult {
    fn is_among_nearest(&self, score: f32, count: usize) -> bool {
        self.nearest.get(count - 1).is_none_or(|last| score > last.score)
    }

    fn insert(&mut self, neighbour: Neighbour, count: usize) {
        let index = self.nearest.partition_point(|other| other.score >= neighbour.score);
        self.nearest.insert(index, neighbour);
        self.nearest.truncate(count);
    }

    fn add_player(
        &mut self,
        Scored { row, name, sample, score }: Scored<'_>,
        calibration: Option<&LikelihoodRatios<'_>>,
        count: usize,
    ) {
        let ratio = match calibration {
            Some(calibration) => likelihood_ratio(calibration.log_ratio(score, sample)),
            None => 0.0,
        };
        if self.is_among_nearest(score, count) {
            self.insert(
                Neighbour {
                    player: name.into(),
                    score,
                    games: sample.games,
                    likelihood_ratio: ratio,
                    row,
                    reasons: Reasons::default(),
                },
                count,
            );
        }
        self.add_candidates(Posterior::single(ratio), name);
    }

    /// `likeliest` is the player with the best ratio of `posterior`.
    fn add_candidates(&mut self, posterior: Posterior, likeliest: &str) {
        if posterior.best_ratio > self.posterior.best_ratio {
            likeliest.clone_into(&mut self.likeliest);
        }
        self.posterior = self.posterior.merge(posterior);
    }

    fn merge(&mut self, later: Self, count: usize) {
        for neighbour in later.nearest {
            if self.is_among_nearest(neighbour.score, count) {
                self.insert(neighbour, count);
            }
        }
        self.add_candidates(later.posterior, &later.likeliest);
        self.shared_games.extend(later.shared_games);
    }
}

struct Search<'a> {
    gallery: &'a Gallery,
    queries: &'a [Profile],
    /// `[queries, width]`.
    query_vectors: Vec<f32>,
    /// By a game's hash, the indices of the queries that have it. One game may be there under several names.
    queries_of_game: HashMap<u64, Vec<usize>>,
    /// The matches to keep for each query.
    count: usize,
}

impl<'a> Search<'a> {
    fn new(gallery: &'a Gallery, queries: &'a [Profile], count: usize) -> Self {
        let mut query_vectors = Vec::new();
        let mut queries_of_game: HashMap<u64, Vec<usize>> = HashMap::default();
        for (index, query) in queries.iter().enumerate() {
            query_vectors.extend(&query.player_embedding.vector);
            for &hash in &query.game_hashes {
                let indices = queries_of_game.entry(hash).or_default();
                if indices.last() != Some(&index) {
                    indices.push(index);
                }
            }
        }
        Self { gallery, queries, query_vectors, queries_of_game, count }
    }

    fn empty_results(&self) -> Vec<PartialResult> {
        self.queries.iter().map(|_| PartialResult::default()).collect()
    }

    /// `None` if the model has none.
    fn calibration(&self, query: &Profile) -> Option<LikelihoodRatios<'_>> {
        let opening = Opening::after_skipping(self.gallery.skip_moves());
        self.gallery.file.model.likelihood_ratios(query.player_embedding.sample, opening)
    }

    /// A result for each query, from all the files.
    fn in_files<File: Sync>(
        &self,
        files: &[File],
        search_file: impl Fn(&File) -> Result<Vec<PartialResult>> + Sync,
    ) -> Result<Vec<PartialResult>> {
        let progress = Progress::new("search", Unit::Items("files"), 0, files.len() as u64);
        let mut totals = self.empty_results();
        // A few files at a time bound the memory. They are merged in order, so the threads cannot change a result.
        for files in files.chunks(2 * rayon::current_num_threads()) {
            for results in files.par_iter().map(&search_file).collect::<Result<Vec<_>>>()? {
                for (total, result) in totals.iter_mut().zip(results) {
                    total.merge(result, self.count);
                }
            }
            progress.advance(files.len() as u64)?;
        }
        Ok(totals)
    }

    /// The same from an index. Only the games of the players who are scored exactly are looked for among the query's.
    fn in_index(&self, index: &Index) -> Result<Vec<PartialResult>> {
        let progress = Progress::new("search", Unit::Items("players"), 0, self.queries.len() as u64);
        let mut results = Vec::new();
        for query in self.queries {
            let calibration = self.calibration(query);
            let Shortlist { scored, rest } =
                index.shortlist(&query.player_embedding.vector, self.count, calibration.as_ref())?;
            let own_games: HashSet<_> = query.game_hashes.iter().collect();
            let mut result = PartialResult { posterior: rest, ..PartialResult::default() };
            for (player, marks) in scored {
                result.add_player(player, calibration.as_ref(), self.count);
                result.shared_games.extend(marks.iter().filter(|mark| own_games.contains(mark)));
            }
            for neighbour in &mut result.nearest {
                let (vector, lines) = index.vector_and_lines(neighbour.row)?;
                neighbour.reasons = self.reasons(query, &vector, &lines);
            }
            results.push(result);
            progress.advance(1)?;
        }
        Ok(results)
    }

    /// A result for each query, from one file.
    fn search_file(&self, file: &ProfileFile) -> Vec<PartialResult> {
        let width = self.gallery.store.width;
        let mut results = self.empty_results();
        for first in file.rows().step_by(TILE_PLAYERS) {
            let rows = first..file.rows().end.min(first + TILE_PLAYERS);
            let vectors = file.vectors(rows.clone());
            // [queries, rows]
            let scores =
                Matrix::new(&self.query_vectors, width).times(Matrix::new(&vectors, width).transposed());
            let by_query = results.par_iter_mut().zip(self.queries).zip(scores.par_chunks(rows.len()));
            by_query.for_each(|((result, query), scores)| {
                self.add_scores(result, query, file, rows.clone(), scores)
            });
        }
        results.par_iter_mut().zip(self.queries).for_each(|(result, query)| {
            for neighbour in &mut result.nearest {
                neighbour.reasons =
                    self.reasons(query, &file.vector(neighbour.row), &file.lines(neighbour.row));
            }
        });
        for hash in file.rows().flat_map(|row| file.game_hashes(row)) {
            for &query in self.queries_of_game.get(hash).into_iter().flatten() {
                results[query].shared_games.insert(*hash);
            }
        }
        results
    }

    /// `scores` are the query's against those rows of the file.
    fn add_scores(
        &self,
        result: &mut PartialResult,
        query: &Profile,
        file: &ProfileFile,
        rows: Range<usize>,
        scores: &[f32],
    ) {
        let calibration = self.calibration(query);
        for (row, &score) in rows.zip(scores) {
            let player = Scored { row, name: file.names.value(row), sample: file.sample_info(row), score };
            result.add_player(player, calibration.as_ref(), self.count);
        }
    }

    /// For the enrolled player with this vector and these lines.
    fn reasons(&self, query: &Profile, vector: &[f32], lines: &OpeningLines) -> Reasons {
        Reasons {
            score_parts: self.gallery.file.model.score_parts(&query.player_embedding.vector, vector),
            lines: common_lines(&query.lines, lines),
        }
    }

    fn identification<'q>(
        &self,
        query: &'q Profile,
        result: PartialResult,
        prior: f64,
    ) -> Identification<'q> {
        let posterior = result.posterior;
        let prior = self
            .calibration(query)
            .map(|calibration| Prior { probability: prior, evidence_power: calibration.evidence_power() });
        let mut matches = Vec::new();
        for Neighbour { player, score, games, likelihood_ratio, reasons, .. } in result.nearest {
            let probability = prior.map(|prior| posterior.probability(likelihood_ratio, prior));
            matches.push(Match { player, score, probability, games, reasons });
        }
        let likeliest = match prior {
            Some(prior) => posterior.names_someone(prior).then_some(result.likeliest),
            None => matches.first().map(|nearest| nearest.player.clone()),
        };
        Identification {
            player: &query.name,
            games: query.games(),
            matches,
            likeliest,
            likeliest_probability: prior.map(|prior| posterior.best_probability(prior)),
            nobody_probability: prior.map(|prior| posterior.nobody_probability(prior)),
            enrolled_games: result.shared_games.len(),
        }
    }
}
