//! One game, before and after its moves are read.

use chessprint_games::{Clock, Game, Outcome, PlayerId, Side, TimeControl};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{
    ascii, boundary,
    clocks::ClockRules,
    main_line,
    movetext::Replayer,
    skip::{Skip, SkipReason},
    tags::{Tag, Tags},
    tokens,
};

/// One game as its source holds it: its tags found, its moves not yet read.
#[derive(Default)]
pub struct RawGame<'a> {
    /// The tags.
    pub tags: Tags<'a>,
    pub(crate) movetext: &'a [u8],
    pub(crate) defect: Option<Defect>,
    /// Whether the input ends with this game, which may therefore be cut off.
    pub(crate) is_last: bool,
    /// In place of `movetext`, for a game from a dataset.
    pub(crate) stored: Option<StoredMoves<'a>>,
}

/// A game that an earlier ingest has replayed.
#[derive(Clone, Copy)]
pub(crate) struct StoredMoves<'a> {
    pub game: Game<'a>,
    /// The low half of its identity.
    pub key: u64,
}

/// A reason to skip a game, found while looking for its end. Unlike a [`Skip`], it does not allocate.
#[derive(Clone, Copy)]
pub(crate) struct Defect {
    pub reason: SkipReason,
    pub detail: &'static str,
}

/// A game whose moves are all legal.
pub struct ReplayedGame<'a> {
    /// The moves and clocks.
    pub game: Game<'a>,
    /// From the `Result` tag, else from after the moves.
    pub outcome: Option<Outcome>,
}

impl<'a> RawGame<'a> {
    /// Empties it where it lies.
    #[inline]
    pub(super) fn clear(&mut self) {
        let Self { tags, movetext, defect, is_last, stored } = self;
        tags.clear();
        *movetext = &[];
        *defect = None;
        *is_last = false;
        *stored = None;
    }

    /// Other kinds of file can hold something shaped like a tag, such as `table["key"]`.
    pub(crate) fn looks_like_a_game(&self) -> bool {
        !self.tags.is_empty() || boundary::starts_with_first_move(self.movetext)
    }

    /// Finds the faults that show without replaying the moves.
    pub fn check(&self) -> Result<(), Skip> {
        if let Some(Defect { reason, detail }) = self.defect {
            return Err(reason.with_detail(detail));
        }
        if self.is_last && self.lacks_promised_result() {
            return Err(SkipReason::Truncated.with_detail("the input ends before the game's result"));
        }
        if let Some(variant) = self.tags.variant() {
            return Err(SkipReason::Variant.with_detail(ascii::decode(variant)));
        }
        Ok(())
    }

    /// Whether the tags give a win or a draw, and the movetext has no result.
    fn lacks_promised_result(&self) -> bool {
        let is_decided = self.tags.outcome().and_then(Outcome::half_points).is_some();
        is_decided && !main_line::has_result(self.movetext)
    }

    /// Plays through the main line, into the buffers of `replayer`.
    pub fn replay<'b>(&self, replayer: &'b mut Replayer) -> Result<ReplayedGame<'b>, Skip>
    where
        'a: 'b,
    {
        self.check()?;
        if let Some(stored) = self.stored {
            return Ok(ReplayedGame { game: stored.game, outcome: self.tags.outcome() });
        }
        let mut movetext = self.movetext.trim_ascii_end();
        // `0-0` is the result of a double forfeit. Anywhere else this spelling is castling.
        if self.tags.get(Tag::Result) == Some(b"0-0") {
            movetext = movetext.strip_suffix(b"0-0").unwrap_or(movetext);
        }
        let time_control = self.time_control();
        let rules = ClockRules { time_control, period_moves: self.tags.period_moves() };
        let movetext_outcome = replayer.read(movetext, rules)?;
        let clocks = replayer.clocks();
        let berserk = Side::BOTH.map(|side| self.is_berserk(side, time_control, clocks));
        Ok(ReplayedGame {
            game: Game { moves: replayer.moves(), clocks, time_control, berserk },
            outcome: self.tags.outcome().or(movetext_outcome),
        })
    }

    /// What the `TimeControl` tag says, in minutes if the first clock shows that it means them.
    pub fn time_control(&self) -> Option<TimeControl> {
        if let Some(typed) = self.tags.typed.time_control {
            return Some(typed);
        }
        let tagged = self.tags.time_control()?;
        // Lichess's own games are always in seconds, so a dump is spared the search.
        if self.tags.lichess_id().is_some() {
            return Some(tagged);
        }
        Some(tokens::time_in_comment(self.movetext, b"%clk").map_or(tagged, |first| tagged.in_unit_of(first)))
    }

    /// Whether `side` gave up half its time, as Lichess's arenas allow. Its first clock shows it.
    fn is_berserk(&self, side: Side, time_control: Option<TimeControl>, clocks: &[Clock]) -> bool {
        let Some(time_control) = time_control else { return false };
        let Some(&first_clock) = clocks.get(side as usize) else { return false };
        time_control.is_halved(first_clock) && self.tags.allows_berserk()
    }

    /// Equal for duplicates: a hash of the game's id, or else of its players, date, time, round and moves.
    ///
    /// A dataset keeps only the low half, so the high half of a game from one is 0.
    pub fn identity(&self, game: &Game<'_>) -> u128 {
        if let Some(stored) = self.stored {
            return stored.key.into();
        }
        if let Some(id) = self.tags.game_id() {
            return xxh3_128(&id);
        }
        let mut hasher = Xxh3::new();
        for side in Side::BOTH {
            let player = self.tags.name(side).and_then(|name| PlayerId::new(&name));
            hasher.update(player.as_ref().map_or("", PlayerId::as_str).as_bytes());
            hasher.update(b"\n");
        }
        hasher.update(bytemuck::bytes_of(&self.tags.moment()));
        let round = self.tags.get(Tag::Round).filter(|round| !matches!(*round, b"?" | b"-"));
        hasher.update(round.unwrap_or_default());
        hasher.update(b"\n");
        hasher.update(bytemuck::cast_slice(game.moves));
        hasher.digest128()
    }
}
