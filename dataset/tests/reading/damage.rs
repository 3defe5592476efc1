//! Damage is never a silent short read, and input past a limit costs little.

use chessprint_dataset::pgn::{MAX_GAME, MAX_TAG, SkipReason};

use crate::{
    container::Container,
    samples::{PgnStyle, expected, pgn, samples},
    support::{ParseResult, read, read_with},
};

/// Bytes of text in a frame.
const FRAME_BYTES: usize = 1 << 14;
/// pzstd's header before each frame ends with the frame's compressed size, in four bytes.
const HEADER_BYTES: usize = 12;

/// Where each frame's header starts.
fn frame_starts(file: &[u8]) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut start = 0;
    while let Some(header) = file.get(start..start + HEADER_BYTES) {
        starts.push(start);
        let size = u32::from_le_bytes(*header.last_chunk().unwrap());
        start += HEADER_BYTES + size as usize;
    }
    starts
}

/// How many games start in the first `frames` frames of `text`.
fn games_begun(text: &str, frames: usize) -> usize {
    text[..frames * FRAME_BYTES].matches("[Event ").count()
}

/// Checks that the error names the `place`, the remedy and the file, and returns the whole games that
/// `--allow-partial` keeps.
#[track_caller]
fn salvage(file: &[u8], place: &str) -> Vec<ParseResult> {
    let error = format!("{:#}", read_with(file, "").unwrap_err());
    assert!(error.contains(place), "{error}");
    assert!(error.contains("--allow-partial"), "{error}");
    assert!(error.contains(".tmp"), "{error}");
    read_with(file, "allow_partial = true").unwrap().into_iter().filter(Result::is_ok).collect()
}

/// The PGN of games that are won or drawn, so that one which is cut off shows, and what reading it gives.
fn decided_games() -> (String, Vec<ParseResult>) {
    let games: Vec<_> =
        samples(3, 500).into_iter().filter(|game| game.outcome.half_points().is_some()).collect();
    (pgn(&games, PgnStyle::default()), expected(&games))
}

#[test]
fn a_cut_off_file_is_an_error_whatever_its_compression() {
    let (text, games) = decided_games();
    for container in [
        Container::Zstd,
        Container::Frames(FRAME_BYTES),
        Container::Gzip,
        Container::Bzip2,
        Container::Xz,
        Container::Tar,
    ] {
        let file = container.pack(text.as_bytes());
        for length in [file.len() * 4 / 5, file.len() - 1] {
            let kept = salvage(&file[..length], &format!("byte {length}"));
            assert!(kept.len() > games.len() / 3, "{container:?}");
            assert!(games.starts_with(&kept), "{container:?}");
        }
    }
    let zip = Container::Zip.pack(text.as_bytes());
    assert!(read_with(&zip[..zip.len() / 2], "").is_err());
}

#[test]
fn a_dump_cut_between_frames_or_inside_a_header_is_an_error() {
    let (text, games) = decided_games();
    let file = Container::Frames(FRAME_BYTES).pack(text.as_bytes());
    for header_bytes_kept in [0, 5, HEADER_BYTES] {
        let length = frame_starts(&file)[7] + header_bytes_kept;
        let kept = salvage(&file[..length], &format!("byte {length}"));
        assert_eq!(kept, games[..games_begun(&text, 7) - 1]);
    }
}

#[test]
fn a_damaged_frame_costs_only_the_games_that_it_touches() {
    let (text, games) = decided_games();
    let mut file = Container::Frames(FRAME_BYTES).pack(text.as_bytes());
    let start = frame_starts(&file)[20];
    file[start + 500] ^= 0x10;
    let before = &games[..games_begun(&text, 20) - 1];
    let after = &games[games_begun(&text, 21)..];
    assert_eq!(salvage(&file, &format!("frame at byte {start}")), [before, after].concat());
}

#[test]
fn zeros_or_another_encoding_after_the_games_are_damage() {
    let (text, games) = decided_games();
    for rest in [&[0; 5000][..], b"[\0E\0v\0"] {
        assert_eq!(salvage(&[text.as_bytes(), rest].concat(), "binary data"), games);
    }
}

#[test]
fn max_games_stops_before_the_damage() {
    let (text, games) = decided_games();
    let file = Container::Frames(FRAME_BYTES).pack(text.as_bytes());
    assert_eq!(read_with(&file[..file.len() - 9], "max_games = 50").unwrap(), games[..50]);
}

#[test]
fn cut_off_json_keeps_its_whole_games() {
    assert_eq!(salvage(br#"{"moves": "e"#, "byte 12"), []);
    let kept = salvage(br#"{"moves": "e4"} {"moves": "d4 d5"} {"moves": "c"#, "byte 47");
    assert_eq!(kept.iter().flatten().map(|game| game.moves.len()).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn an_oversized_game_or_tag_costs_one_game() {
    let games = samples(4, 2);
    for giant in [
        format!("[Event \"{}\"]\n\n1. e4 *\n\n", "a".repeat(MAX_TAG + 1)),
        format!("[Event \"{}\"]\n\n1. e4 *\n\n", "a".repeat(9 * MAX_GAME)),
        format!("[Event \"a\"]\n\n1. e4 {{ {} }} *\n\n", "[\"\n".repeat(3 * MAX_GAME)),
        format!("[Event \"a\"]\n\n1. e4 {} *\n\n", "(\n1. e4 ".repeat(MAX_GAME)),
    ] {
        let text = [games[0].pgn(PgnStyle::default()), giant, games[1].pgn(PgnStyle::default())].concat();
        assert_eq!(
            read(text.as_bytes()),
            [games[0].expected(), Err(SkipReason::TooLarge), games[1].expected()]
        );
    }
}

#[test]
fn a_window_past_the_limit_is_refused_with_the_remedy() {
    // A frame header that asks for a window of 2 GiB.
    let error =
        read_with(&[0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0], "allow_partial = true").unwrap_err();
    assert!(format!("{error:#}").contains("zstd -d --long=31"), "{error:#}");
}

#[test]
fn a_ctrl_z_after_the_last_game_ends_the_file() {
    let game = b"[Event \"a\"]\r\n\r\n1. e4 e5 1-0\r\n";
    let once = read_with(game, "").unwrap();
    for padding in [&b""[..], &[0; 4000], &[0x1a; 100], b"\xe5\0 2. Nf3 {old text\n[Site \"b"] {
        let file = [game, &b"\x1a"[..], padding].concat();
        assert_eq!(read_with(&file, "").unwrap(), once);
        assert_eq!(read_with(&file.repeat(2), "").unwrap(), [&once[..], &once[..]].concat());
    }
}

#[test]
fn a_word_in_another_script_is_not_taken_for_a_glyph() {
    assert_eq!(read_with("1. e4 пешка e5 *".as_bytes(), "").unwrap(), [Err(SkipReason::IllegalMove)]);
}

#[test]
fn concatenated_tar_archives_are_all_read() {
    assert_eq!(read_with(&Container::Tar.pack(b"1. e4 *").repeat(2), "").unwrap().len(), 2);
}
