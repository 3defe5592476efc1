use std::borrow::Cow;

use chessprint_games::{Date, Moment, Outcome, PlayerId, Side, TimeControl};
use memchr::memmem;

use super::ascii;

const STARTING_POSITION: &[u8] = b"rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq";

macro_rules! known_tags {
    ($($tag:ident = $name:literal),* $(,)?) => {
        /// The tags that mean something here.
        #[derive(Clone, Copy, PartialEq)]
        pub(super) enum Tag { $($tag),* }

        const KNOWN: &[(Tag, &[u8])] = &[$((Tag::$tag, $name)),*];

        impl Tag {
            #[inline]
            pub(super) fn named(name: &[u8]) -> Option<Self> {
                match name {
                    $($name => Some(Self::$tag),)*
                    b"WhiteRatingDiff" | b"BlackRatingDiff" | b"ECO" | b"Opening" | b"Termination" => None,
                    _ => KNOWN.iter().find(|(_, known)| known.eq_ignore_ascii_case(name)).map(|&(tag, _)| tag),
                }
            }
        }
    };
}

known_tags! {
    Event = b"Event", Site = b"Site", Round = b"Round", Result = b"Result",
    White = b"White", Black = b"Black", WhiteElo = b"WhiteElo", BlackElo = b"BlackElo",
    WhiteTitle = b"WhiteTitle", BlackTitle = b"BlackTitle",
    Date = b"Date", UtcDate = b"UTCDate",
    UtcTime = b"UTCTime", StartTime = b"StartTime", Time = b"Time", EndTime = b"EndTime",
    TimeControl = b"TimeControl", Variant = b"Variant", Fen = b"FEN",
    LichessId = b"LichessId", GameId = b"GameId", Link = b"Link",
}

/// A game's tags, each interpreted only when asked for.
#[derive(Clone, Default)]
pub struct Tags<'a> {
    values: [Option<&'a [u8]>; KNOWN.len()],
}

impl<'a> Tags<'a> {
    pub(super) fn set(&mut self, tag: Tag, value: &'a [u8]) {
        self.values[tag as usize] = Some(value);
    }

    pub(super) fn get(&self, tag: Tag) -> Option<&'a [u8]> {
        self.values[tag as usize].map(<[u8]>::trim_ascii)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.values.iter().all(Option::is_none)
    }

    /// The player's name as the file spells it, unless it is nobody's.
    pub fn name(&self, side: Side) -> Option<Cow<'a, str>> {
        match ascii::decode(self.get([Tag::White, Tag::Black][side as usize])?) {
            Cow::Borrowed(name) if !name.contains('\\') => PlayerId::spelling(name).map(Cow::from),
            name => PlayerId::spelling(&name.replace("\\\"", "\"").replace("\\\\", "\\"))
                .map(|name| name.to_owned().into()),
        }
    }

    /// The player's rating, unless it is missing or 0.
    pub fn rating(&self, side: Side) -> Option<u16> {
        let digit =
            |sum: u16, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)? as u16);
        self.get([Tag::WhiteElo, Tag::BlackElo][side as usize])?
            .iter()
            .try_fold(0, digit)
            .filter(|&rating| rating > 0)
    }

    /// Whether the player is an engine.
    pub fn is_bot(&self, side: Side) -> bool {
        self.get([Tag::WhiteTitle, Tag::BlackTitle][side as usize])
            .is_some_and(|title| title.eq_ignore_ascii_case(b"BOT"))
    }

    /// Whether Lichess calls the game casual. Swiss events are rated without saying so.
    pub fn is_casual(&self) -> bool {
        self.get(Tag::Event)
            .and_then(|event| event.get(..7))
            .is_some_and(|word| word.eq_ignore_ascii_case(b"casual "))
    }

    /// What the `Result` tag says.
    pub fn outcome(&self) -> Option<Outcome> {
        let result = self.get(Tag::Result)?;
        Outcome::parse(result).or_else(|| Outcome::parse(&ascii::plain(result)))
    }

    /// What the `TimeControl` tag says.
    pub fn time_control(&self) -> Option<TimeControl> {
        TimeControl::parse(self.get(Tag::TimeControl)?)
    }

    /// The date in UTC, else the local one, else [`Date::UNKNOWN`].
    pub fn date(&self) -> Date {
        [Tag::UtcDate, Tag::Date]
            .into_iter()
            .find_map(|tag| Date::parse(self.get(tag)?))
            .unwrap_or(Date::UNKNOWN)
    }

    /// The date with the best time of day on offer.
    pub fn moment(&self) -> Moment {
        let times = [Tag::UtcTime, Tag::StartTime, Tag::Time, Tag::EndTime];
        self.date().at(times.into_iter().find_map(|tag| self.get(tag)).unwrap_or_default())
    }

    /// The id that the server gave the game.
    pub(super) fn id(&self) -> Option<&'a [u8]> {
        let stated = || {
            [Tag::LichessId, Tag::GameId].into_iter().find_map(|tag| self.get(tag).filter(|id| id.len() > 1))
        };
        let linked = || self.get(Tag::Link).filter(|link| memmem::find(link, b"/game/").is_some());
        self.lichess_id().or_else(stated).or_else(linked)
    }

    /// A game's address holds its eight-letter id, and four more letters in a player's own link.
    fn lichess_id(&self) -> Option<&'a [u8]> {
        let site = self.get(Tag::Site)?;
        let path = [&b"https://lichess.org/"[..], b"http://lichess.org/"]
            .iter()
            .find_map(|start| site.strip_prefix(*start))?;
        let length = path.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
        matches!(length, 8 | 12).then(|| &path[..8])
    }

    /// Whether a halved clock would mean berserk: arenas have any name, but only Lichess has them.
    pub(super) fn allows_berserk(&self) -> bool {
        let has = |tag, word: &[u8]| {
            self.get(tag)
                .is_some_and(|text| text.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word)))
        };
        has(Tag::Site, b"lichess") || has(Tag::Event, b"lichess") || has(Tag::Event, b"arena")
    }

    /// The variant or starting position, if the game is not ordinary chess.
    pub(super) fn variant(&self) -> Option<&'a [u8]> {
        let usual = [&b""[..], b"standard", b"chess", b"normal", b"from position"];
        let variant =
            self.get(Tag::Variant).filter(|name| !usual.iter().any(|known| known.eq_ignore_ascii_case(name)));
        variant.or(self.get(Tag::Fen).filter(|fen| !fen.is_empty() && !fen.starts_with(STARTING_POSITION)))
    }
}
