//! One thread cuts sources into pieces, a pool turns pieces into results, and the caller takes the
//! results in order. Every queue between them is bounded.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Context, Result, anyhow, bail};
use chessprint_config as config;
use chessprint_telemetry::{Progress, Unit, counted, metrics};
use crossbeam_channel::{Receiver, Sender, bounded};

use super::{
    container,
    frames::FrameDecoder,
    piece::{Piece, Text},
    stitch::{Links, Next},
};
use crate::{Source, pgn::Games};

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

struct Job<T> {
    source: usize,
    piece: Piece,
    links: Links,
    done: Sender<Done<T>>,
}

struct Done<T> {
    output: T,
    games: u64,
    edge: Edge,
    /// pzstd's frames are a round size, all but a file's last.
    is_full_frame: bool,
}

/// What is wrong at the end of a piece.
enum Edge {
    Sound,
    /// Input is missing, for this reason.
    Gap(String),
    /// The file ends at this offset, and not after a result.
    EndInsideGame(u64),
}

/// The caller's queue: a result to wait for, or how the reading of a source ended.
enum Ticket<T> {
    Piece(Receiver<Done<T>>),
    End(Result<()>),
}

/// Runs `map` on every core over all the games of `sources`, and gives `consume` the results in order.
///
/// Both are told the index of the source. How games are grouped does not depend on the core count.
pub fn scan<T: Send>(
    title: &'static str,
    sources: &[Source],
    settings: &config::Sources,
    map: impl Fn(usize, &mut Games<'_>) -> T + Sync,
    mut consume: impl FnMut(usize, ScanEvent<T>) -> Result<()>,
) -> Result<()> {
    let threads = rayon::current_num_threads();
    let cap = Some(settings.max_games).filter(|&cap| cap > 0);
    let progress = Progress::new(
        title,
        Unit::Bytes,
        0,
        sources.iter().map(Source::size).sum::<Option<u64>>().unwrap_or(0),
    );
    // Sources before this one have given all the games that are wanted.
    let wanted_from = AtomicUsize::new(0);
    let span = tracing::debug_span!("scan", title);
    thread::scope(|scope| {
        let (jobs, queue) = bounded(threads.div_ceil(2));
        let (tickets, in_order) = bounded(2 * threads + 2);
        scope.spawn(|| span.in_scope(|| cut(sources, &progress, &wanted_from, jobs, tickets)));
        for queue in vec![queue; threads] {
            scope.spawn(|| span.in_scope(|| work(queue, cap, &map)));
        }

        let (mut source, mut games, mut total) = (0, 0, 0);
        let mut follows_full_frame = false;
        for ticket in in_order {
            progress.check()?;
            let is_capped = cap == Some(games);
            match ticket {
                Ticket::Piece(_) if is_capped => wanted_from.store(source + 1, Ordering::Relaxed),
                Ticket::Piece(result) => {
                    let done = result.recv().context("a reading thread stopped")?;
                    let first = games;
                    (games, total) = (games + done.games, total + done.games);
                    let gap = match done.edge {
                        Edge::Gap(cause) => Some(cause),
                        Edge::EndInsideGame(offset) if follows_full_frame => {
                            Some(format!("at byte {offset}: it is cut off between two frames"))
                        }
                        _ => None,
                    };
                    follows_full_frame = done.is_full_frame;
                    if let Some(cause) = gap.filter(|_| cap != Some(games)) {
                        report_gap(&sources[source], &cause, settings)?;
                    }
                    metrics::GAMES_READ_TOTAL.inc_by(done.games as f64);
                    progress.note(counted(total, "game"));
                    consume(source, ScanEvent::Games { first, output: done.output })?;
                }
                Ticket::End(outcome) => {
                    if !is_capped {
                        outcome?;
                        if let Some(listed) = sources[source].listed_games().filter(|&listed| listed != games)
                        {
                            let cause =
                                format!("at its end: it has {games} games, and counts.txt lists {listed}");
                            report_gap(&sources[source], &cause, settings)?;
                        }
                    }
                    consume(source, ScanEvent::End { games })?;
                    (source, games, follows_full_frame) = (source + 1, 0, false);
                }
            }
        }
        Ok(())
    })
}

fn report_gap(source: &Source, cause: &str, settings: &config::Sources) -> Result<()> {
    if !settings.allow_partial {
        bail!(
            "{} is incomplete or damaged {cause}; get it again, or pass --allow-partial to keep what is whole",
            source.name()
        );
    }
    tracing::warn!("{} is incomplete or damaged {cause}; keeping what is whole", source.name());
    Ok(())
}

fn cut<T>(
    sources: &[Source],
    progress: &Progress,
    wanted_from: &AtomicUsize,
    jobs: Sender<Job<T>>,
    tickets: Sender<Ticket<T>>,
) {
    for (index, source) in sources.iter().enumerate() {
        let _span = tracing::debug_span!("read", source = source.name()).entered();
        let mut before = None;
        let advance = |bytes| {
            progress.add(bytes);
            metrics::BYTES_READ_TOTAL.inc_by(bytes as f64);
        };
        let outcome = container::feed(source, &advance, &mut |piece| {
            let ((after, next), (done, result)) = (bounded(1), bounded(1));
            let job =
                Job { source: index, piece, links: Links { before: before.replace(next), after }, done };
            let is_wanted = wanted_from.load(Ordering::Relaxed) <= index;
            let is_sent = is_wanted && tickets.send(Ticket::Piece(result)).is_ok() && jobs.send(job).is_ok();
            is_sent.then_some(()).ok_or_else(|| anyhow!("no more games are wanted"))
        });
        if tickets.send(Ticket::End(outcome)).is_err() {
            return;
        }
    }
}

fn work<T>(queue: Receiver<Job<T>>, cap: Option<u64>, map: &impl Fn(usize, &mut Games<'_>) -> T) {
    let (mut decoder, mut decoded) = (FrameDecoder::default(), Text::with_capacity(0));
    for Job { source, mut piece, links, done } in queue {
        let _span = tracing::trace_span!("piece", source).entered();
        decoded.clear();
        let mut is_full_frame = false;
        let (text, next, edge) = match &mut piece {
            Piece::Text(text) => (text, Next::More, Edge::Sound),
            Piece::Frame { bytes, offset } => match decoder.decode(bytes, &mut decoded) {
                Ok(()) => {
                    is_full_frame = decoded.bytes().len().is_multiple_of(1 << 10);
                    (&mut decoded, Next::More, Edge::Sound)
                }
                Err(cause) => {
                    (&mut decoded, Next::Gap, Edge::Gap(format!("in the frame at byte {offset}: {cause}")))
                }
            },
            Piece::End { offset } => (&mut decoded, Next::End, Edge::EndInsideGame(*offset)),
            Piece::Gap(cause) => (&mut decoded, Next::Gap, Edge::Gap(cause.clone())),
        };
        if let Some(mut games) = links.stitch(text, next, cap) {
            let edge = if next == Next::End && games.ends_in_result() { Edge::Sound } else { edge };
            let output = map(source, &mut games);
            // Whatever `map` did not look at still counts. The caller may have stopped listening.
            let _ =
                done.send(Done { output, games: games.given() + games.count() as u64, edge, is_full_frame });
        }
    }
}
