//! Making chunks that were cut anywhere start and end between games.
//!
//! Each chunk hands its tail, the game that it leaves unfinished, to the next. The tail is nearly always
//! found from the chunk alone, so no core waits for more than its neighbour's decoding.

use std::ops::Range;

use crossbeam_channel::{Receiver, Sender};
use memchr::memmem;

use super::chunk::TextBuffer;
use crate::pgn::{LOOKAHEAD, MAX_GAME, TextGames, last_split_point};

/// What one chunk leaves to the next.
#[derive(Default)]
pub(super) struct Carry {
    tail: Vec<u8>,
    /// Input is missing, so the next chunk starts in the middle of a lost game and must find another.
    needs_resync: bool,
    /// The source's games before `tail`. Counted only under `max_games`, since counting makes the chunks
    /// wait for each other.
    games_before: u64,
}

/// What comes after a chunk.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum FollowedBy {
    MoreText,
    End,
    Gap,
}

/// A chunk's channels to its neighbours.
pub(super) struct Stitcher {
    /// `None` for the first chunk of a source.
    pub from_previous: Option<Receiver<Carry>>,
    pub to_next: Sender<Carry>,
}

impl Stitcher {
    /// The whole games that end in this chunk, up to `max_games` in the source. `None` if the scan has stopped.
    pub fn stitch(
        self,
        text: &mut TextBuffer,
        followed_by: FollowedBy,
        max_games: Option<u64>,
    ) -> Option<TextGames<'_>> {
        let tail_length = tail_length(text.bytes(), followed_by);
        // If the carry does not depend on the previous chunk, it is sent before waiting for that one.
        let mut is_carry_sent = false;
        if max_games.is_none()
            && let Some(length) = tail_length
        {
            let own = text.bytes();
            self.send_carry(&own[own.len() - length..], followed_by == FollowedBy::Gap, 0);
            is_carry_sent = true;
        }

        let carry = self.receive_carry()?;
        text.prepend(&carry.tail);
        let joined = text.bytes();
        let first_game = if carry.needs_resync { memmem::find(joined, b"[Event ") } else { Some(0) };
        let whole = whole_games(joined, first_game, tail_length);
        let tail = &joined[whole.end..];
        let limit = max_games.map_or(u64::MAX, |max_games| max_games - carry.games_before);
        let games = TextGames::in_chunk(&joined[whole], followed_by != FollowedBy::MoreText, limit);

        if !is_carry_sent {
            let needs_resync = match followed_by {
                FollowedBy::MoreText => first_game.is_none() && tail_length.is_none(),
                FollowedBy::End => false,
                FollowedBy::Gap => true,
            };
            let games_before =
                if max_games.is_some() { carry.games_before + games.clone().total() } else { 0 };
            self.send_carry(tail, needs_resync, games_before);
        }
        Some(games)
    }

    /// For a chunk of `rows` whole games: how many of them are wanted. `None` if the scan has stopped.
    pub fn pass_rows(self, rows: usize, max_games: Option<u64>) -> Option<usize> {
        let Some(max_games) = max_games else {
            self.send_carry(&[], false, 0);
            return Some(rows);
        };
        let games_before = self.receive_carry()?.games_before;
        let wanted = (rows as u64).min(max_games - games_before);
        self.send_carry(&[], false, games_before + wanted);
        Some(wanted as usize)
    }

    fn receive_carry(&self) -> Option<Carry> {
        match &self.from_previous {
            Some(previous) => previous.recv().ok(),
            None => Some(Carry::default()),
        }
    }

    fn send_carry(&self, tail: &[u8], needs_resync: bool, games_before: u64) {
        // Nobody listens after a source's last chunk.
        let _ = self.to_next.send(Carry { tail: shorten(tail), needs_resync, games_before });
    }
}

/// The length of a chunk's tail, if the chunk alone shows it.
fn tail_length(text: &[u8], followed_by: FollowedBy) -> Option<usize> {
    if followed_by != FollowedBy::MoreText {
        return Some(0);
    }
    let length = text.len() - last_split_point(text)?;
    // A longer tail may hold many games, and `shorten` must only ever cut into one.
    (length <= MAX_GAME).then_some(length)
}

/// The part of `text` that holds only whole games. It ends where the tail starts.
fn whole_games(text: &[u8], first_game: Option<usize>, tail_length: Option<usize>) -> Range<usize> {
    let start = first_game.unwrap_or(text.len());
    match tail_length {
        Some(length) => {
            let end = text.len() - length;
            start.min(end)..end
        }
        None => start..start + TextGames::new(&text[start..]).last_certain_start(),
    }
}

/// Drops the middle of a game that is already too large. It stays too large, and memory stays bounded.
fn shorten(tail: &[u8]) -> Vec<u8> {
    const KEPT_AT_START: usize = MAX_GAME + 1;
    const KEPT_AT_END: usize = 2 * LOOKAHEAD;
    if tail.len() <= KEPT_AT_START + KEPT_AT_END {
        return tail.to_vec();
    }
    [&tail[..KEPT_AT_START], &tail[tail.len() - KEPT_AT_END..]].concat()
}
