use memchr::memchr2;

use super::{
    LOOKAHEAD, MAX_GAME, MAX_TAG, Reason, Record, Tags,
    boundary::{ends_in_result, next_game, opens_moves, skip_space},
    tag_pair,
    tags::Tag,
};

/// The games in a piece of text that starts and ends between games.
///
/// ```
/// use chessprint_dataset::pgn::{Games, Replayer};
/// let mut games = Games::new(b"[White \"alder\"]\n\n1. e4 e5 1-0\n\n1. d4 *");
/// let mut replayer = Replayer::default();
/// let first = games.next().unwrap().replay(&mut replayer).unwrap();
/// assert_eq!(first.game.moves[1].to_string(), "e7e5");
/// assert_eq!(games.count(), 1);
/// ```
#[derive(Clone)]
pub struct Games<'a> {
    text: &'a [u8],
    at: usize,
    /// Whether the input ends where `text` does, so that its last game may be cut off.
    ends_input: bool,
    given: u64,
    limit: u64,
}

impl<'a> Games<'a> {
    /// The games of a whole file.
    pub fn new(text: &'a [u8]) -> Self {
        Self::piece(text, true, u64::MAX)
    }

    /// At most `limit` games of a part of a file.
    pub(crate) fn piece(text: &'a [u8], ends_input: bool, limit: u64) -> Self {
        let mut at = skip_space(text, 0);
        // A title or a note may stand above the first game.
        if !tag_pair::starts(&text[at..]) && !opens_moves(&text[at..]) {
            at = next_game(text, at, true);
        }
        Self { text, at, ends_input, given: 0, limit }
    }

    /// How many games have been handed out.
    pub fn given(&self) -> u64 {
        self.given
    }

    /// The bytes of text that are still to be read.
    pub fn remaining(&self) -> usize {
        self.text.len() - self.at
    }

    pub(crate) fn ends_in_result(&self) -> bool {
        ends_in_result(self.text)
    }

    /// The last start of a game that no text still to come could move, or 0.
    pub(crate) fn last_settled_start(mut self) -> usize {
        let mut settled = 0;
        while self.at + LOOKAHEAD <= self.text.len() {
            settled = self.at;
            self.next();
        }
        settled
    }
}

impl<'a> Iterator for Games<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let (text, start) = (self.text, self.at);
        if start == text.len() || self.given == self.limit {
            return None;
        }
        let mut tags = Tags::default();
        let (mut at, mut longest_tag, mut is_closed) = (start, 0, true);
        // Where tags went on after a blank line, and the tags before that place.
        let mut resumption = None;
        loop {
            let mut end = at;
            if let Some(pair) = tag_pair::read(&text[at..]) {
                if let Some(tag) = Tag::named(pair.name) {
                    // A repeated tag shows that the game so far had tags and no moves.
                    if tags.get(tag).is_some()
                        && (resumption.is_some() || matches!(tag, Tag::Event | Tag::White))
                    {
                        (at, tags) = resumption.unwrap_or((at, tags));
                        break;
                    }
                    tags.set(tag, pair.value);
                }
                (longest_tag, is_closed) = (longest_tag.max(pair.value.len()), pair.is_closed);
                end += pair.length;
            } else if matches!(text.get(at), Some(b'%' | b';')) {
                end += memchr2(b'\n', b'\r', &text[at..]).unwrap_or(text.len() - at);
            } else {
                break;
            }
            at = skip_space(text, end);
            if at > end + 1
                && text.get(at) == Some(&b'[')
                && text[end..at].iter().filter(|&&byte| byte == b'\n').count() > 1
            {
                resumption = Some((at, tags.clone()));
            }
        }
        self.at = if tag_pair::read(&text[at..]).is_some() { at } else { next_game(text, at, false) };
        self.given += 1;

        let is_last = self.ends_input && self.at == text.len();
        let flaw = if self.at - start > MAX_GAME {
            Some((Reason::TooLarge, "the game is longer than 1 MiB"))
        } else if longest_tag > MAX_TAG {
            Some((Reason::TooLarge, "a tag is longer than 4 KiB"))
        } else if is_last && at == text.len() && !is_closed {
            Some((Reason::Truncated, "the input ends inside a tag"))
        } else {
            None
        };
        Some(Record { tags, movetext: &text[at..self.at], flaw, is_last })
    }
}
