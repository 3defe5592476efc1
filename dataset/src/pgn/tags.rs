//! The tags that the program uses, and what their values mean.

use std::borrow::Cow;

use chessprint_games::{Date, Outcome, PlayerId, Side, TimeControl, Timestamp};
use memchr::{memchr, memmem};

use super::{ascii, links};

const STARTING_POSITION: &[u8] = b"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq";
/// The values of the `Variant` tag that mean ordinary chess.
const STANDARD_VARIANTS: [&[u8]; 5] = [b"", b"standard", b"chess", b"normal", b"from position"];

/// Defines [`Tag`] and its lookup by name from one list.
macro_rules! known_tags {
    ($($tag:ident = $name:literal),* $(,)?) => {
        /// The tags that are kept. All others are ignored.
        #[derive(Clone, Copy, PartialEq)]
        pub(crate) enum Tag { $($tag),* }

        const KNOWN_TAGS: &[(Tag, &[u8])] = &[$((Tag::$tag, $name)),*];

        impl Tag {
            /// The tag with this name, in any case.
            #[inline]
            pub(crate) fn named(name: &[u8]) -> Option<Self> {
                match name {
                    $($name => Some(Self::$tag),)*
                    // Every game of a dump has these, so they are spared the search below.
                    b"WhiteRatingDiff" | b"BlackRatingDiff" | b"ECO" | b"Opening" | b"Termination" => None,
                    _ => KNOWN_TAGS
                        .iter()
                        .find(|(_, known)| known.eq_ignore_ascii_case(name))
                        .map(|&(tag, _)| tag),
                }
            }
        }
    };
}

known_tags! {
    Event = b"Event", Site = b"Site", Round = b"Round", Result = b"Result",
    White = b"White", Black = b"Black", WhiteElo = b"WhiteElo", BlackElo = b"BlackElo",
    WhiteTitle = b"WhiteTitle", BlackTitle = b"BlackTitle",
    WhiteType = b"WhiteType", BlackType = b"BlackType", WhiteIsComp = b"WhiteIsComp", BlackIsComp = b"BlackIsComp",
    Date = b"Date", UtcDate = b"UTCDate",
    UtcTime = b"UTCTime", StartTime = b"StartTime", Time = b"Time", EndTime = b"EndTime",
    TimeControl = b"TimeControl", Variant = b"Variant", Fen = b"FEN",
    LichessId = b"LichessId", GameId = b"GameId", Link = b"Link", ChapterUrl = b"ChapterURL",
}

/// A game's tags, each interpreted only when asked for.
#[derive(Clone, Default)]
pub struct Tags<'a> {
    values: [Option<&'a [u8]>; KNOWN_TAGS.len()],
    pub(crate) typed: TypedTags,
}

/// What a table or a dataset holds in other forms than PGN's. It counts in place of the tags that would say it.
#[derive(Clone, Default)]
pub(crate) struct TypedTags {
    /// By [`Side`]; 0 where the tag counts.
    pub ratings: [u16; 2],
    pub date: Option<Date>,
    pub moment: Option<Timestamp>,
    pub time_control: Option<TimeControl>,
    /// Whether a backslash in a name stands for itself, as it does outside PGN.
    pub has_literal_names: bool,
    pub has_pseudonyms: bool,
}

fn unescaped(value: &str) -> String {
    value.replace("\\\"", "\"").replace("\\\\", "\\")
}

impl<'a> Tags<'a> {
    #[inline]
    pub(crate) fn set(&mut self, tag: Tag, value: &'a [u8]) {
        self.values[tag as usize] = Some(value);
    }

    #[inline]
    pub(crate) fn get(&self, tag: Tag) -> Option<&'a [u8]> {
        self.values[tag as usize].map(<[u8]>::trim_ascii)
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.values.fill(None);
        self.typed = TypedTags::default();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.iter().all(Option::is_none)
    }

    /// The value of whichever of two tags belongs to `side`.
    #[inline]
    fn get_for(&self, side: Side, white: Tag, black: Tag) -> Option<&'a [u8]> {
        match side {
            Side::White => self.get(white),
            Side::Black => self.get(black),
        }
    }

    /// The player's name as the file spells it, unless it is missing or a placeholder.
    #[inline]
    pub fn name(&self, side: Side) -> Option<Cow<'a, str>> {
        let name = ascii::decode(self.get_for(side, Tag::White, Tag::Black)?);
        if let Cow::Borrowed(name) = name
            && (self.typed.has_literal_names || !name.contains('\\'))
        {
            return PlayerId::spelling(name).map(Cow::Borrowed);
        }
        PlayerId::spelling(&unescaped(&name)).map(|name| Cow::Owned(name.to_owned()))
    }

    /// The `Event`, `Site` and `Round` that it has, each after its tag's name.
    pub fn occasion(&self) -> impl Iterator<Item = (&'static str, String)> {
        let tags = [("Event", Tag::Event), ("Site", Tag::Site), ("Round", Tag::Round)];
        tags.into_iter().filter_map(|(name, tag)| Some((name, unescaped(&ascii::decode(self.get(tag)?)))))
    }

    /// Whether the names are pseudonyms from an earlier ingest.
    #[inline]
    pub fn has_pseudonyms(&self) -> bool {
        self.typed.has_pseudonyms
    }

    /// The player's rating, unless it is missing or 0.
    #[inline]
    pub fn rating(&self, side: Side) -> Option<u16> {
        let mut rating = self.typed.ratings[side as usize];
        if rating > 0 {
            return Some(rating);
        }
        for &byte in self.get_for(side, Tag::WhiteElo, Tag::BlackElo)? {
            let digit = char::from(byte).to_digit(10)? as u16;
            rating = rating.checked_mul(10)?.checked_add(digit)?;
        }
        (rating > 0).then_some(rating)
    }

    /// Whether the player is an engine, in the words of Lichess, of the PGN standard or of FICS.
    #[inline]
    pub fn is_bot(&self, side: Side) -> bool {
        let says = |white, black, word: &[u8]| {
            self.get_for(side, white, black).is_some_and(|value| value.eq_ignore_ascii_case(word))
        };
        says(Tag::WhiteTitle, Tag::BlackTitle, b"BOT")
            || says(Tag::WhiteType, Tag::BlackType, b"program")
            || says(Tag::WhiteIsComp, Tag::BlackIsComp, b"yes")
    }

    /// Whether Lichess calls the game casual. Swiss events are rated without saying so.
    #[inline]
    pub fn is_casual(&self) -> bool {
        const PREFIX: &[u8] = b"casual ";
        let start = self.get(Tag::Event).and_then(|event| event.get(..PREFIX.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
    }

    /// What the `Result` tag says.
    pub fn outcome(&self) -> Option<Outcome> {
        let result = self.get(Tag::Result)?;
        Outcome::parse(result).or_else(|| Outcome::parse(&ascii::transliterate(result)))
    }

    /// What the `TimeControl` tag says.
    pub(super) fn time_control(&self) -> Option<TimeControl> {
        TimeControl::parse(self.get(Tag::TimeControl)?)
    }

    /// The 40 of a time control such as `40/5400:1800`.
    pub(super) fn period_moves(&self) -> Option<usize> {
        let control = self.get(Tag::TimeControl)?;
        let moves = &control[..memchr(b'/', control)?];
        str::from_utf8(moves).ok()?.parse().ok()
    }

    /// The date in UTC, else the local one, else [`Date::UNKNOWN`].
    #[inline]
    pub fn date(&self) -> Date {
        if let Some(date) = self.typed.date.or(self.typed.moment.map(Timestamp::date)) {
            return date;
        }
        let date = [Tag::UtcDate, Tag::Date].into_iter().find_map(|tag| Date::parse(self.get_time(tag)?));
        date.unwrap_or(Date::UNKNOWN)
    }

    /// The date, with the time of day from the most reliable tag that is present.
    pub fn moment(&self) -> Timestamp {
        if let Some(moment) = self.typed.moment {
            return moment;
        }
        let best_first = [Tag::UtcTime, Tag::StartTime, Tag::Time, Tag::EndTime];
        let time = best_first.into_iter().find_map(|tag| self.get_time(tag));
        self.date().at(time.unwrap_or_default())
    }

    /// A tag of a date or a time, unless it says when a Lichess study's chapter was made.
    fn get_time(&self, tag: Tag) -> Option<&'a [u8]> {
        let is_of_chapter = matches!(tag, Tag::UtcDate | Tag::UtcTime) && self.is_study_chapter();
        self.get(tag).filter(|_| !is_of_chapter)
    }

    /// A chapter that was made from a Lichess game has that game's tags, and does not count.
    fn is_study_chapter(&self) -> bool {
        let has_study_site =
            self.get(Tag::Site).is_some_and(|site| site.starts_with(b"https://lichess.org/study/"));
        has_study_site || (self.get(Tag::ChapterUrl).is_some() && self.lichess_id().is_none())
    }

    /// The id that the server gave the game, or its link.
    pub(super) fn game_id(&self) -> Option<Cow<'a, [u8]>> {
        if let Some(id) = self.lichess_id() {
            return Some(id.into());
        }
        for tag in [Tag::LichessId, Tag::GameId] {
            // One character is a placeholder, such as `?`.
            if let Some(id) = self.get(tag)
                && id.len() > 1
            {
                return Some(id.into());
            }
        }
        for tag in [Tag::Link, Tag::Site] {
            if let Some(link) = self.get(tag).and_then(links::chess_com_link) {
                return Some(link.into_bytes().into());
            }
        }
        self.get(Tag::Link).filter(|link| memmem::find(link, b"/game/").is_some()).map(Cow::Borrowed)
    }

    /// The id in the game's URL, which Lichess gives as the `Site`.
    pub(super) fn lichess_id(&self) -> Option<&'a [u8]> {
        links::lichess_id(self.get(Tag::Site)?)
    }

    /// Whether a halved clock would mean berserk: arenas have any name, but only Lichess has them.
    pub(super) fn allows_berserk(&self) -> bool {
        self.contains(Tag::Site, b"lichess")
            || self.contains(Tag::Event, b"lichess")
            || self.contains(Tag::Event, b"arena")
    }

    /// Whether the value of `tag` contains `word`, in any case.
    fn contains(&self, tag: Tag, word: &[u8]) -> bool {
        let Some(value) = self.get(tag) else { return false };
        value.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word))
    }

    /// The variant or starting position, if the game is not ordinary chess.
    pub(super) fn variant(&self) -> Option<&'a [u8]> {
        if let Some(variant) = self.get(Tag::Variant)
            && !STANDARD_VARIANTS.iter().any(|standard| standard.eq_ignore_ascii_case(variant))
        {
            return Some(variant);
        }
        self.get(Tag::Fen).filter(|fen| !fen.is_empty() && !fen.starts_with(STARTING_POSITION))
    }
}
