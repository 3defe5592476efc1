//! Damage is never a silent short read, and input past a limit costs little.

use chessprint_dataset::pgn::{MAX_GAME, MAX_TAG, Reason};

use crate::support::{Container, Reading, Style, expected, pgn, read, read_with, samples};

const FRAME: usize = 1 << 14;

/// Where each frame's 12-byte header starts.
fn frame_starts(file: &[u8]) -> Vec<usize> {
    let next = |&at: &usize| {
        Some(at + 12 + u32::from_le_bytes(file.get(at + 8..at + 12)?.try_into().unwrap()) as usize)
    };
    std::iter::successors(Some(0), next).collect()
}

/// Checks the error, and returns the whole games that `--allow-partial` keeps.
#[track_caller]
fn salvage(file: &[u8], place: &str) -> Vec<Reading> {
    let error = format!("{:#}", read_with(file, "").unwrap_err());
    assert!(error.contains(place) && error.contains("--allow-partial") && error.contains(".tmp"), "{error}");
    read_with(file, "allow_partial = true").unwrap().into_iter().filter(Result::is_ok).collect()
}

fn decided_games() -> (String, Vec<Reading>) {
    let games: Vec<_> =
        samples(3, 500).into_iter().filter(|game| game.outcome.half_points().is_some()).collect();
    (pgn(&games, Style::default()), expected(&games))
}

#[test]
fn a_cut_off_file_is_an_error_whatever_its_compression() {
    let (text, games) = decided_games();
    for container in [Container::Zstd, Container::Frames(FRAME), Container::Gzip, Container::Bzip2] {
        let file = container.pack(text.as_bytes());
        for length in [file.len() * 4 / 5, file.len() - 1] {
            let kept = salvage(&file[..length], &format!("byte {length}"));
            assert!(kept.len() > games.len() / 3 && games.starts_with(&kept), "{container:?}");
        }
    }
    let zip = Container::Zip.pack(text.as_bytes());
    assert!(read_with(&zip[..zip.len() / 2], "").is_err());
}

#[test]
fn a_dump_cut_between_frames_or_inside_a_header_is_an_error() {
    let (text, games) = decided_games();
    let file = Container::Frames(FRAME).pack(text.as_bytes());
    for beyond in [0, 5, 12] {
        let length = frame_starts(&file)[7] + beyond;
        let kept = salvage(&file[..length], &format!("byte {length}"));
        assert_eq!(kept, games[..text[..7 * FRAME].matches("[Event ").count() - 1]);
    }
}

#[test]
fn a_damaged_frame_costs_only_the_games_that_it_touches() {
    let (text, games) = decided_games();
    let mut file = Container::Frames(FRAME).pack(text.as_bytes());
    let start = frame_starts(&file)[20];
    file[start + 500] ^= 0x10;
    let begun = |frames: usize| text[..frames * FRAME].matches("[Event ").count();
    assert_eq!(
        salvage(&file, &format!("frame at byte {start}")),
        [&games[..begun(20) - 1], &games[begun(21)..]].concat()
    );
}

#[test]
fn zeros_or_another_encoding_after_the_games_are_damage() {
    let (text, games) = decided_games();
    for rest in [&[0; 5000][..], b"[\0E\0v\0"] {
        assert_eq!(salvage(&[text.as_bytes(), rest].concat(), "binary data"), games);
    }
}

#[test]
fn a_cap_stops_before_the_damage() {
    let (text, games) = decided_games();
    let file = Container::Frames(FRAME).pack(text.as_bytes());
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
        let text = [games[0].pgn(Style::default()), giant, games[1].pgn(Style::default())].concat();
        assert_eq!(read(text.as_bytes()), [games[0].expected(), Err(Reason::TooLarge), games[1].expected()]);
    }
}

#[test]
fn a_window_past_the_limit_is_refused_with_the_remedy() {
    // A frame header that asks for a window of 2 GiB.
    let error =
        read_with(&[0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0], "allow_partial = true").unwrap_err();
    assert!(format!("{error:#}").contains("zstd -d --long=31"), "{error:#}");
}
