//! From the cells of one row to a game.

use chessprint_games::{Date, Side, TimeControl, Timestamp};

use super::field::Field;
use crate::pgn::{Defect, LICHESS_ID_LENGTH, MAX_GAME, MAX_TAG, RawGame, SkipReason, Tag, TextGames};

/// A smaller count since 1970 is of seconds, and a larger one of milliseconds.
const MIN_MILLISECONDS: f64 = 1e11;

/// A game, while the cells of its row are gathered.
pub(super) struct RowGame<'a, 'g> {
    game: &'g mut RawGame<'a>,
    pgn: Option<&'a [u8]>,
    /// The result that the winner or the status implies.
    implied_result: Option<&'static [u8]>,
    is_casual: bool,
}

impl<'a, 'g> RowGame<'a, 'g> {
    pub fn new(game: &'g mut RawGame<'a>) -> Self {
        Self { game, pgn: None, implied_result: None, is_casual: false }
    }

    #[inline(always)]
    pub fn set_text(&mut self, field: Field, cell: &'a [u8]) {
        // `NA` and `None` could also be players.
        let is_name = matches!(field, Field::Tag(Tag::White | Tag::Black));
        if cell.is_empty() || (!is_name && is_missing_value(cell)) {
            return;
        }
        match field {
            Field::Moves | Field::Pgn if cell.len() > MAX_GAME => {
                self.skip(SkipReason::TooLarge, "the game is longer than 1 MiB");
            }
            Field::Moves => self.game.movetext = cell,
            Field::Pgn => self.pgn = Some(cell),
            _ if cell.len() > MAX_TAG => self.skip(SkipReason::TooLarge, "a cell is longer than 4 KiB"),
            Field::Tag(tag) => self.game.tags.set(tag, cell),
            _ => self.set_derived(field, cell.trim_ascii()),
        }
    }

    /// For the fields whose text is not a tag's.
    #[inline(never)]
    fn set_derived(&mut self, field: Field, cell: &'a [u8]) {
        let is_any = |words: &[&str]| words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(cell));
        let tags = &mut self.game.tags;
        match field {
            Field::Rating(side) => self.set_rating(side, rating(cell).unwrap_or(0)),
            Field::Id if is_lichess_id(cell) => tags.set(Tag::GameId, cell),
            Field::Winner if is_any(&["white"]) => self.implied_result = Some(b"1-0"),
            Field::Winner if is_any(&["black"]) => self.implied_result = Some(b"0-1"),
            Field::Winner | Field::Status if is_any(&["draw", "stalemate"]) => {
                self.implied_result.get_or_insert(b"1/2-1/2");
            }
            Field::Rated if is_any(&["false", "0"]) => self.is_casual = true,
            Field::MinutesAndIncrement => tags.typed.time_control = time_control_in_minutes(cell),
            Field::Moment => tags.typed.moment = moment(cell),
            _ => {}
        }
    }

    #[inline]
    pub fn set_rating(&mut self, side: Side, rating: u16) {
        self.game.tags.typed.ratings[side as usize] = rating;
    }

    #[inline]
    pub fn set_date(&mut self, date: Option<Date>) {
        self.game.tags.typed.date = date;
    }

    fn skip(&mut self, reason: SkipReason, detail: &'static str) {
        self.game.defect = Some(Defect { reason, detail });
    }

    /// A cell of PGN with tags of its own is the whole game, whatever the other cells say.
    #[inline]
    pub fn finish(&mut self) {
        if let Some(pgn) = self.pgn {
            let mut games = TextGames::new(pgn);
            let first = games.next();
            if games.next().is_some() {
                self.skip(SkipReason::IllegalMove, "the row's cell of PGN holds more than one game");
            } else if let Some(game) = first.filter(|game| !game.tags.is_empty()) {
                *self.game = game;
                return;
            }
            self.game.movetext = pgn;
        }
        if let Some(result) = self.implied_result
            && self.game.tags.outcome().is_none()
        {
            self.game.tags.set(Tag::Result, result);
        }
        if self.is_casual {
            self.game.tags.set(Tag::Event, b"Casual game");
        }
        if self.game.movetext.last().is_some_and(u8::is_ascii_digit)
            && whole_number(self.game.movetext).is_some()
        {
            self.skip(
                SkipReason::IllegalMove,
                "the column of moves holds a number: name the moves' own column `movetext`",
            );
        }
        self.game.tags.typed.has_literal_names = true;
    }
}

/// What data frames and databases write for one.
#[inline]
fn is_missing_value(cell: &[u8]) -> bool {
    matches!(cell, b"NaN" | b"nan" | b"NULL" | b"NA" | b"None" | b"\\N")
}

/// A whole number, also as a data frame or a spreadsheet may have saved it: `1510.0` or `1.7154E+12`.
pub(crate) fn whole_number(text: &[u8]) -> Option<u64> {
    as_whole_number(str::from_utf8(text).ok()?.trim().parse().ok()?)
}

/// `None` if it is negative or has a fraction.
pub(crate) fn as_whole_number(number: f64) -> Option<u64> {
    (number >= 0.0 && number.fract() == 0.0).then_some(number as u64)
}

/// Also with a separator of thousands, as in `1,500`, `1.500` or `1 500`.
fn rating(text: &[u8]) -> Option<u16> {
    let digits: Vec<_> = text.iter().copied().filter(u8::is_ascii_digit).collect();
    let is_grouped = digits.len() == 4 && text.starts_with(&digits[..1]) && text.ends_with(&digits[1..]);
    whole_number(if is_grouped { &digits } else { text })?.try_into().ok()
}

fn is_lichess_id(text: &[u8]) -> bool {
    text.len() == LICHESS_ID_LENGTH
        && text.iter().all(u8::is_ascii_alphanumeric)
        && text.iter().any(u8::is_ascii_alphabetic)
}

fn time_control_in_minutes(text: &[u8]) -> Option<TimeControl> {
    match TimeControl::parse(text)? {
        TimeControl::Timed { base, increment } => {
            Some(TimeControl::Timed { base: base.checked_mul(60)?, increment })
        }
        TimeControl::Correspondence => Some(TimeControl::Correspondence),
    }
}

fn moment(text: &[u8]) -> Option<Timestamp> {
    if let Some(moment) = str::from_utf8(text).ok().and_then(Timestamp::from_rfc_3339) {
        return Some(moment);
    }
    if let Some(date) = Date::parse(text) {
        let time = text.split(|byte| matches!(byte, b'T' | b' ')).nth(1);
        return Some(date.at(time.unwrap_or_default()));
    }
    let count: f64 = str::from_utf8(text).ok()?.parse().ok().filter(|&count| count > 0.0)?;
    let milliseconds = if count < MIN_MILLISECONDS { 1000.0 * count } else { count };
    Timestamp::from_unix_milliseconds(milliseconds as i64)
}
