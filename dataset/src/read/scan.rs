//! One thread cuts sources into chunks, a pool turns chunks into results, and the caller takes the
//! results in order. Every queue between them is bounded.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result, bail};
use chessprint_config as config;
use chessprint_telemetry::{Progress, Unit, counted, metrics};
use crossbeam_channel::{Receiver, Sender, bounded};
use tracing::dispatcher::{Dispatch, get_default, with_default};

use super::{
    chunk::Needs,
    container::Unpacker,
    error::{DamagedSource, TooLarge},
    stitch::Stitcher,
    worker::{self, ChunkFault, ChunkJob, ChunkResult},
};
use crate::{pgn::Games, source::Source};

/// What a scan reports, in the order of the input.
pub enum ScanEvent<T> {
    /// What `map` made of some games.
    Games {
        /// The number of the first of them, from 0 in their source.
        first: u64,
        /// The result.
        output: T,
    },
    /// The source has ended.
    End {
        /// All its games, skipped ones included.
        games: u64,
    },
}

/// An entry in the calling thread's queue, which is in the order of the input.
enum Pending<T> {
    /// A result to wait for.
    Chunk(Receiver<ChunkResult<T>>),
    /// How the reading of a source ended.
    SourceEnd(Result<()>),
}

/// Runs `map` on every core over all the games of `sources`, and gives `consume` the results in order.
///
/// Both are told the index of the source. How games are grouped does not depend on the core count.
pub fn scan<T: Send>(
    title: &'static str,
    sources: &[Source],
    settings: &config::Sources,
    map: impl Fn(usize, &mut Games<'_>) -> T + Sync,
    consume: impl FnMut(usize, ScanEvent<T>) -> Result<()>,
) -> Result<()> {
    run(title, sources, settings, Needs::Everything, map, consume)
}

/// Like [`scan()`], for a `map` that asks only for each game's players, ratings, result, date and time control. Of a
/// table, only those columns are read, so its checksum is not verified.
pub fn scan_tags<T: Send>(
    title: &'static str,
    sources: &[Source],
    settings: &config::Sources,
    map: impl Fn(usize, &mut Games<'_>) -> T + Sync,
    consume: impl FnMut(usize, ScanEvent<T>) -> Result<()>,
) -> Result<()> {
    run(title, sources, settings, Needs::Tags, map, consume)
}

fn run<T: Send>(
    title: &'static str,
    sources: &[Source],
    settings: &config::Sources,
    needs: Needs,
    map: impl Fn(usize, &mut Games<'_>) -> T + Sync,
    consume: impl FnMut(usize, ScanEvent<T>) -> Result<()>,
) -> Result<()> {
    let threads = rayon::current_num_threads();
    let total_bytes: Option<u64> = sources.iter().map(Source::size).sum();
    let wanted_games = (settings.max_games > 0).then_some(settings.max_games);
    // One game past a limit is enough to refuse the source.
    let excessive_games = settings.limits.map(|limits| limits.games + 1);
    let scan = Scan {
        sources,
        max_games: wanted_games.into_iter().chain(excessive_games).min(),
        settings,
        needs,
        progress: Progress::new(title, Unit::Bytes, 0, total_bytes.unwrap_or(0)),
        first_wanted_source: AtomicUsize::new(0),
    };
    let span = tracing::debug_span!("scan", title);
    // Its threads log where the caller's does, which may be nowhere.
    let logger = get_default(Dispatch::clone);
    thread::scope(|scope| {
        let (job_sender, job_receiver) = bounded(threads.div_ceil(2));
        let (pending_sender, pending_receiver) = bounded(2 * threads + 2);
        scope.spawn(|| {
            with_default(&logger, || span.in_scope(|| scan.read_sources(job_sender, pending_sender)))
        });
        // The workers own every receiver, so the reader cannot block on a queue that nobody empties.
        for jobs in vec![job_receiver; threads] {
            scope.spawn(|| {
                with_default(&logger, || span.in_scope(|| worker::run(jobs, scan.max_games, &map)))
            });
        }
        scan.collect(pending_receiver, consume)
    })
}

/// What the threads of one scan share.
struct Scan<'a> {
    sources: &'a [Source],
    /// For each source.
    max_games: Option<u64>,
    settings: &'a config::Sources,
    needs: Needs,
    progress: Progress,
    /// Sources before this one have given all the games that are wanted.
    first_wanted_source: AtomicUsize,
}

/// How far the calling thread has got in one source.
#[derive(Default)]
struct SourcePosition {
    index: usize,
    games: u64,
    follows_full_frame: bool,
}

impl Scan<'_> {
    /// The reading thread: cuts each source in turn into jobs.
    fn read_sources<T>(&self, jobs: Sender<ChunkJob<T>>, pending: Sender<Pending<T>>) {
        for index in 0..self.sources.len() {
            let _span = tracing::debug_span!("read", source = self.sources[index].name()).entered();
            let outcome = self.read_source(index, &jobs, &pending);
            if pending.send(Pending::SourceEnd(outcome)).is_err() {
                return;
            }
        }
    }

    fn read_source<T>(
        &self,
        index: usize,
        jobs: &Sender<ChunkJob<T>>,
        pending: &Sender<Pending<T>>,
    ) -> Result<()> {
        let on_read = |bytes| {
            self.progress.add(bytes);
            metrics::BYTES_READ_TOTAL.inc_by(bytes as f64);
        };
        let mut from_previous = None;
        Unpacker::new(&self.sources[index], self.settings, self.needs, &on_read)?.read_chunks(&mut |chunk| {
            let (to_next, from_this) = bounded(1);
            let stitcher = Stitcher { from_previous: from_previous.replace(from_this), to_next };
            let (reply, result) = bounded(1);
            let job = ChunkJob { source: index, chunk, stitcher, reply };
            let is_wanted = self.first_wanted_source.load(Ordering::Relaxed) <= index;
            if !is_wanted || pending.send(Pending::Chunk(result)).is_err() || jobs.send(job).is_err() {
                bail!("no more games are wanted");
            }
            Ok(())
        })
    }

    /// The calling thread: waits for each result in turn, checks it for damage, and passes it to `consume`.
    fn collect<T>(
        &self,
        pending: Receiver<Pending<T>>,
        mut consume: impl FnMut(usize, ScanEvent<T>) -> Result<()>,
    ) -> Result<()> {
        let mut position = SourcePosition::default();
        let mut total_games = 0;
        for entry in pending {
            self.progress.check()?;
            match entry {
                Pending::Chunk(_) if self.has_enough_games(&position) => {
                    self.first_wanted_source.store(position.index + 1, Ordering::Relaxed);
                }
                Pending::Chunk(result) => {
                    let result = result.recv().context("a reading thread stopped")?;
                    let first = position.games;
                    position.games += result.games;
                    total_games += result.games;
                    if let Some(limits) = self.settings.limits
                        && position.games > limits.games
                    {
                        bail!(TooLarge(format!("there are more than {}", counted(limits.games, "game"))));
                    }
                    if let Some(fault) = result.fault {
                        self.check_fault(fault, &position)?;
                    }
                    position.follows_full_frame = result.is_full_frame;
                    metrics::GAMES_READ_TOTAL.inc_by(result.games as f64);
                    self.progress.note(counted(total_games, "game"));
                    consume(position.index, ScanEvent::Games { first, output: result.output })?;
                }
                Pending::SourceEnd(outcome) => {
                    self.sources[position.index].check_unchanged()?;
                    if !self.has_enough_games(&position) {
                        outcome?;
                        self.check_game_count(&position)?;
                    }
                    consume(position.index, ScanEvent::End { games: position.games })?;
                    position = SourcePosition { index: position.index + 1, ..SourcePosition::default() };
                }
            }
        }
        Ok(())
    }

    /// Whether the source has reached `max_games`, so that nothing later in it matters.
    fn has_enough_games(&self, position: &SourcePosition) -> bool {
        self.max_games == Some(position.games)
    }

    fn check_fault(&self, fault: ChunkFault, position: &SourcePosition) -> Result<()> {
        if self.has_enough_games(position) {
            return Ok(());
        }
        let cause = match fault {
            ChunkFault::Gap { cause } => cause,
            ChunkFault::Failure(error) => return Err(error),
            ChunkFault::EndInsideGame { offset } if position.follows_full_frame => {
                format!("at byte {offset}: it is cut off between two frames")
            }
            // Any other file may simply have a last game without a result.
            ChunkFault::EndInsideGame { .. } => return Ok(()),
        };
        let source = &self.sources[position.index];
        // A file that is being rewritten looks damaged, too.
        source.check_unchanged()?;
        self.report_damage(position.index, &cause)
    }

    /// Compares the games read from a whole source with the number in `counts.txt`.
    fn check_game_count(&self, position: &SourcePosition) -> Result<()> {
        let source = &self.sources[position.index];
        let games = position.games;
        if let Some(listed) = source.listed_games()
            && listed != games
        {
            let cause = format!("at its end: it has {games} games, and counts.txt lists {listed}");
            self.report_damage(position.index, &cause)?;
        }
        Ok(())
    }

    /// An error, or only a warning if the user accepts partial sources.
    fn report_damage(&self, index: usize, cause: &str) -> Result<()> {
        let source = &self.sources[index];
        let name = source.name();
        if !self.settings.allow_partial {
            let remedy = match source.cached_copy() {
                Some(copy) => format!("remove its copy {}", copy.display()),
                None => "get it again".into(),
            };
            let message = format!(
                "{name} is incomplete or damaged {cause}; {remedy}, or pass --allow-partial to keep what is whole"
            );
            bail!(DamagedSource { index, message });
        }
        tracing::warn!("{name} is incomplete or damaged {cause}; keeping what is whole");
        Ok(())
    }
}
