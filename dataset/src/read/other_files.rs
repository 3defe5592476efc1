//! Files that users take for games, and what they can do about each.

use super::{error::NoGames, text::is_pgn};

/// How a kind of file starts, and its refusal.
const KINDS: [(&[u8], &str); 12] = [
    (b"7z\xbc\xaf", "it is a 7z archive: unpack it with `7z x` first"),
    (b"Rar!", "it is a rar archive: unpack it with `unrar x` first"),
    (b"\x04\x22\x4d\x18", "it is compressed with lz4: unpack it with `lz4 -d` first"),
    (b"%PDF", "it is a PDF document: copy its games into a plain text file"),
    (b"{\\rtf", "it is rich text (RTF): save it as plain text"),
    (b"\xd0\xcf\x11\xe0", "it is an old Word or Excel file: save it as plain text or as CSV"),
    (b"SQLite format 3", "it is an SQLite database: export its table of games as CSV"),
    (b"Scid.s", "it is a Scid database: export its games as PGN in Scid"),
    (b"ARROW1", "it is an Arrow file: give the folder of its dataset, or save the table as Parquet"),
    (b"version https://git-lfs", "it is a Git LFS pointer: `git lfs pull` fetches the file itself"),
    (b"\x89PNG", "it is a picture, and not a file of games"),
    (b"\xff\xd8\xff", "it is a picture, and not a file of games"),
];
/// What the first bytes of a web page hold, in lower case.
const HTML_MARKS: [&str; 4] = ["<!doctype html", "<html", "<head", "<body"];
const HTML_HEAD_BYTES: usize = 1024;

/// The refusal for a file that starts with `head`, if its kind can be told.
pub(super) fn refusal(head: &[u8]) -> Option<NoGames> {
    if let Some(&(_, refusal)) = KINDS.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(NoGames(refusal.into()));
    }
    let start = String::from_utf8_lossy(&head[..head.len().min(HTML_HEAD_BYTES)]).to_ascii_lowercase();
    let is_web_page =
        start.trim_start().starts_with('<') && HTML_MARKS.iter().any(|mark| start.contains(mark));
    // A page that shows games is read for them.
    if is_web_page && !is_pgn(head) {
        return Some(NoGames(
            "it is a web page: use the page's link for downloading the PGN, in place of its own address"
                .into(),
        ));
    }
    None
}
