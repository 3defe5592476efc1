//! What the names of a table's columns mean.

use chessprint_games::Side;

use crate::{pgn::Tag, read::NoGames};

/// How many of a table's columns a refusal names, and how many characters of each.
const MAX_NAMED_COLUMNS: usize = 30;
const MAX_NAME_LENGTH: usize = 40;

/// What a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Field {
    /// The value of a PGN tag.
    Tag(Tag),
    Rating(Side),
    /// Movetext, with or without numbers and comments.
    Moves,
    /// A whole game, or only its movetext.
    Pgn,
    /// A Lichess game's id, or else a row's number, which says nothing. It counts only beside Lichess's `rated`.
    Id,
    /// `white`, `black` or `draw`.
    Winner,
    /// How the game ended, in the words of Lichess's API.
    Status,
    Rated,
    /// `15+2`, with the base in minutes.
    MinutesAndIncrement,
    /// A date with a time, or the seconds or milliseconds since 1970.
    Moment,
}

/// Names in lower case, without anything but their letters and digits. A field's best name comes first. Besides these,
/// the name of each PGN tag stands for that tag.
const NAMES: &[(Field, &[&str])] = &[
    (Field::Pgn, &["pgn", "pgntext"]),
    (Field::Moves, &["movetext", "movessan", "san", "an", "moves", "movesuci", "transcript"]),
    (Field::Tag(Tag::White), &["white", "whiteusername", "whitename", "whiteplayer", "whiteid"]),
    (Field::Tag(Tag::Black), &["black", "blackusername", "blackname", "blackplayer", "blackid"]),
    (Field::Rating(Side::White), &["whiteelo", "whiterating"]),
    (Field::Rating(Side::Black), &["blackelo", "blackrating"]),
    (Field::Tag(Tag::Site), &["site", "gameurl", "url"]),
    (Field::Tag(Tag::Variant), &["variant", "rules"]),
    (Field::Tag(Tag::Fen), &["initialfen"]),
    (Field::Tag(Tag::Link), &["link", "gameurl", "url"]),
    (Field::Id, &["gameid", "id"]),
    (Field::Winner, &["winner"]),
    (Field::Status, &["victorystatus", "status"]),
    (Field::Rated, &["rated"]),
    (Field::MinutesAndIncrement, &["incrementcode", "timeincrement"]),
    (Field::Moment, &["createdat", "utcdatetime", "datetime"]),
];

/// The field of each column of a table. No two columns have the same.
#[derive(Clone)]
pub(crate) struct Layout {
    pub fields: Vec<Option<Field>>,
}

impl Layout {
    pub fn of(columns: &[impl AsRef<str>]) -> Self {
        let names: Vec<_> = columns.iter().map(|column| simplify(column.as_ref())).collect();
        let mut layout = Self { fields: vec![None; names.len()] };
        for (column, name) in columns.iter().enumerate() {
            // In PGN's own spelling these are the tags, whatever they hold.
            if let name @ ("GameId" | "LichessId") = name.as_ref() {
                layout.assign(column, Tag::named(name.as_bytes()).map(Field::Tag));
            }
        }
        for &(field, known_names) in NAMES {
            for known in known_names {
                if let Some(column) = names.iter().position(|name| name == known) {
                    layout.assign(column, Some(field));
                }
            }
        }
        for (column, name) in names.iter().enumerate() {
            let is_listed = NAMES.iter().any(|(_, known_names)| known_names.contains(&name.as_str()));
            // chess.com's `fen` is the last position, and PGN's `FEN` the first.
            if !is_listed && columns[column].as_ref() != "fen" {
                layout.assign(column, Tag::named(name.as_bytes()).map(Field::Tag));
            }
        }
        if !layout.has(Field::Rated)
            && let Some(column) = layout.fields.iter().position(|&field| field == Some(Field::Id))
        {
            layout.fields[column] = None;
        }
        layout
    }

    /// Does nothing if the column or the field is taken.
    fn assign(&mut self, column: usize, field: Option<Field>) {
        if self.fields[column].is_none() && !self.fields.contains(&field) {
            self.fields[column] = field;
        }
    }

    pub fn has(&self, field: Field) -> bool {
        self.fields.contains(&Some(field))
    }

    /// Whether a column holds the moves.
    pub fn holds_games(&self) -> bool {
        self.has(Field::Moves) || self.has(Field::Pgn)
    }

    /// The error for a table with these columns, none of which holds the moves.
    pub fn refusal(columns: &[impl AsRef<str>]) -> NoGames {
        let mut names = Vec::new();
        for column in columns.iter().take(MAX_NAMED_COLUMNS) {
            let name: String = column.as_ref().chars().take(MAX_NAME_LENGTH).collect();
            names.push(format!("{name:?}"));
        }
        NoGames(format!(
            "it is a table with no column of moves, among {}: name that column `moves` or `pgn`, and the others after PGN's tags",
            names.join(", ")
        ))
    }
}

fn simplify(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|character| character.to_ascii_lowercase()).collect()
}
