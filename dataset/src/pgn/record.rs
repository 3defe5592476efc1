use chessprint_games::{Game, Outcome, PlayerId, Side};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::{Reason, Replayer, Skip, Tags, ascii, boundary, tags::Tag};

/// One game as text: its tags found, its moves not yet read.
pub struct Record<'a> {
    /// The tags.
    pub tags: Tags<'a>,
    pub(super) movetext: &'a [u8],
    pub(super) flaw: Option<(Reason, &'static str)>,
    pub(super) is_last: bool,
}

/// A game whose moves are all legal.
pub struct ReplayedGame<'a> {
    /// The moves and clocks.
    pub game: Game<'a>,
    /// From the `Result` tag, else from after the moves.
    pub outcome: Option<Outcome>,
}

impl Record<'_> {
    /// Other kinds of file can hold something shaped like a tag, such as `table["key"]`.
    pub(crate) fn looks_like_a_game(&self) -> bool {
        !self.tags.is_empty() || boundary::opens_moves(self.movetext)
    }

    /// Finds the faults that show without replaying the moves.
    pub fn check(&self) -> Result<(), Skip> {
        if let Some((reason, detail)) = self.flaw {
            return Err(reason.because(detail));
        }
        if self.is_last
            && self.tags.outcome().and_then(Outcome::half_points).is_some()
            && !boundary::has_result(self.movetext)
        {
            return Err(Reason::Truncated.because("the input ends before the game's result"));
        }
        self.tags.variant().map_or(Ok(()), |variant| Err(Reason::Variant.because(ascii::decode(variant))))
    }

    /// Plays through the main line, into the buffers of `replayer`.
    pub fn replay<'b>(&self, replayer: &'b mut Replayer) -> Result<ReplayedGame<'b>, Skip> {
        self.check()?;
        let is_double_forfeit = self.tags.get(Tag::Result) == Some(b"0-0");
        let movetext = self.movetext.trim_ascii_end();
        // Anywhere else this spelling is castling.
        let movetext = movetext.strip_suffix(b"0-0").filter(|_| is_double_forfeit).unwrap_or(movetext);
        let ending = replayer.read(movetext)?;
        let (moves, clocks) = replayer.line();
        let time_control = self.tags.time_control();
        let berserk = Side::BOTH.map(|side| {
            let first = time_control.zip(clocks.get(side as usize));
            first.is_some_and(|(control, &first)| control.is_halved(first)) && self.tags.allows_berserk()
        });
        Ok(ReplayedGame {
            game: Game { moves, clocks, time_control, berserk },
            outcome: self.tags.outcome().or(ending),
        })
    }

    /// Equal for duplicates: a hash of the game's id, or else of its players, date, time, round and moves.
    pub fn identity(&self, game: &Game<'_>) -> u128 {
        if let Some(id) = self.tags.id() {
            return xxh3_128(id);
        }
        let mut hasher = Xxh3::new();
        for side in Side::BOTH {
            let player = self.tags.name(side).and_then(|name| PlayerId::new(&name));
            hasher.update(player.as_ref().map_or("", PlayerId::as_str).as_bytes());
            hasher.update(b"\n");
        }
        hasher.update(bytemuck::bytes_of(&self.tags.moment()));
        hasher.update(
            self.tags.get(Tag::Round).filter(|round| !matches!(*round, b"?" | b"-")).unwrap_or_default(),
        );
        hasher.update(b"\n");
        hasher.update(bytemuck::cast_slice(game.moves));
        hasher.digest128()
    }
}
