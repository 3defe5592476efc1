//! Making pieces that were cut anywhere start and end between games.
//!
//! Each piece hands its unfinished end to the next. That end is nearly always found from the piece
//! alone, so no core waits for more than its neighbour's decoding.

use crossbeam_channel::{Receiver, Sender};
use memchr::memmem;

use super::piece::Text;
use crate::pgn::{Games, LOOKAHEAD, MAX_GAME, last_seam};

/// What one piece leaves to the next.
#[derive(Default)]
pub(super) struct Carry {
    text: Vec<u8>,
    /// Input is missing, so the next piece starts in the middle of a lost game.
    is_adrift: bool,
    /// The games before `text`. Counted only under a cap, since counting makes the pieces take turns.
    games: u64,
}

/// What comes after a piece.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    More,
    End,
    Gap,
}

/// A piece's links to its neighbours. The first piece of a source has none before it.
pub(super) struct Links {
    pub before: Option<Receiver<Carry>>,
    pub after: Sender<Carry>,
}

impl Links {
    /// The whole games that end in this piece, up to `cap` in the source; `None` if the scan has stopped.
    pub fn stitch(self, text: &mut Text, next: Next, cap: Option<u64>) -> Option<Games<'_>> {
        let own = text.bytes();
        let tail = if next == Next::More { last_seam(own).map(|seam| own.len() - seam) } else { Some(0) };
        // A longer tail may hold many games, and only the end of one game may be shortened.
        let tail = tail.filter(|&tail| tail <= MAX_GAME);
        let hand_on = |rest: &[u8], is_adrift, games| {
            // Nobody listens after a source's last piece.
            let _ = self.after.send(Carry { text: shortened(rest), is_adrift, games });
        };
        let early_tail = tail.filter(|_| cap.is_none());
        if let Some(tail) = early_tail {
            hand_on(&own[own.len() - tail..], next == Next::Gap, 0);
        }

        let carry = self.before.as_ref().map_or(Ok(Carry::default()), Receiver::recv).ok()?;
        text.prepend(&carry.text);
        let joined = text.bytes();
        let start = if carry.is_adrift { memmem::find(joined, b"[Event ") } else { Some(0) };
        let end = tail.map(|tail| joined.len() - tail);
        let is_adrift = next == Next::Gap || (next == Next::More && start.or(end).is_none());
        let start = start.unwrap_or(joined.len()).min(end.unwrap_or(usize::MAX));
        let end = end.unwrap_or_else(|| start + Games::new(&joined[start..]).last_settled_start());

        let limit = cap.map_or(u64::MAX, |cap| cap - carry.games);
        let games = Games::piece(&joined[start..end], next != Next::More, limit);
        if early_tail.is_none() {
            hand_on(&joined[end..], is_adrift, cap.map_or(0, |_| carry.games + games.clone().count() as u64));
        }
        Some(games)
    }
}

/// Drops the middle of a game that is already too large. It stays too large, and memory stays bounded.
fn shortened(rest: &[u8]) -> Vec<u8> {
    let (head, tail) = (MAX_GAME + 1, 2 * LOOKAHEAD);
    if rest.len() <= head + tail {
        return rest.to_vec();
    }
    [&rest[..head], &rest[rest.len() - tail..]].concat()
}
