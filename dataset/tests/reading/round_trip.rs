//! Any legal game, in any accepted form, reads back the same.

use chessprint_games::Outcome;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use crate::{
    container::Container,
    samples::{PgnStyle, Sample, expected, pgn, samples},
    support::{read, read_with},
};

const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16 { is_big_endian: bool, has_bom: bool },
    Windows1252,
}

impl Encoding {
    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithBom => format!("{BYTE_ORDER_MARK}{text}").into(),
            Self::Utf16 { is_big_endian, has_bom } => {
                let text = if has_bom { format!("{BYTE_ORDER_MARK}{text}") } else { text.into() };
                let to_bytes = if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                text.encode_utf16().flat_map(to_bytes).collect()
            }
            Self::Windows1252 => {
                let (bytes, _encoding_used, _had_errors) = encoding_rs::WINDOWS_1252.encode(text);
                bytes.into()
            }
        }
    }
}

fn encodings() -> impl Strategy<Value = Encoding> {
    let utf16 =
        any::<[bool; 2]>().prop_map(|[is_big_endian, has_bom]| Encoding::Utf16 { is_big_endian, has_bom });
    prop_oneof![3 => select(&[Encoding::Utf8, Encoding::Utf8WithBom, Encoding::Windows1252][..]), 1 => utf16]
}

fn containers() -> impl Strategy<Value = Container> {
    let whole = select(
        &[
            Container::None,
            Container::Zstd,
            Container::Gzip,
            Container::Bzip2,
            Container::Xz,
            Container::Zip,
            Container::Tar,
        ][..],
    );
    prop_oneof![whole, (40..5000_usize).prop_map(Container::Frames)]
}

fn styles() -> impl Strategy<Value = PgnStyle> {
    (any::<[bool; 4]>(), 0..=2_usize).prop_map(
        |([uci, no_numbers, annotated, wrapped], missing_line_breaks)| PgnStyle {
            uci,
            no_numbers,
            annotated,
            wrapped,
            missing_line_breaks,
        },
    )
}

fn lichess_json(sample: &Sample) -> String {
    let moves: Vec<_> = sample.moves.iter().map(|step| step.san.to_string()).collect();
    let status = match sample.outcome {
        Outcome::WhiteWon | Outcome::BlackWon => "resign",
        Outcome::Drawn => "draw",
        Outcome::Undecided => "started",
    };
    let winner = match sample.outcome {
        Outcome::WhiteWon => Some("white"),
        Outcome::BlackWon => Some("black"),
        Outcome::Drawn | Outcome::Undecided => None,
    };
    let game = json!({
        "variant": "standard",
        "players": {"white": {"user": {"name": sample.white}}, "black": {"aiLevel": 3}},
        "status": status,
        "winner": winner,
        "moves": moves.join(" "),
        "clocks": sample.centiseconds,
    });
    game.to_string()
}

#[derive(Clone, Copy, Debug)]
enum JsonForm {
    LichessLines,
    LichessArray,
    ChessCom,
}

impl JsonForm {
    const ALL: &[Self] = &[Self::LichessLines, Self::LichessArray, Self::ChessCom];

    fn write(self, games: &[Sample]) -> String {
        let lichess: Vec<_> = games.iter().map(lichess_json).collect();
        match self {
            Self::LichessLines => lichess.join("\r\n"),
            Self::LichessArray => format!("[\n{}]", lichess.join(",\n")),
            Self::ChessCom => {
                let to_json = |game: &Sample| json!({"pgn": game.pgn(PgnStyle::default()), "rated": true});
                let games: Vec<_> = games.iter().map(to_json).collect();
                format!("{:#}", json!({"games": games}))
            }
        }
    }
}

/// The same cases on every run.
fn fixed_cases(cases: u32, seed: u64) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(fixed_cases(200, 1))]

    #[test]
    fn pgn_reads_back(
        seed: u64,
        style in styles(),
        title in select(&["", "Club night, round 3\n\n", "1. Bundesliga\n", "% made by a script\n", " \n\n"][..]),
        line_end in select(&["\n", "\r\n", "\r", " \n"][..]),
        encoding in encodings(),
        container in containers(),
    ) {
        let games = samples(seed, 6);
        let text = format!("{title}{}", pgn(&games, style)).replace('\n', line_end);
        prop_assert_eq!(read(&container.pack(&encoding.encode(&text))), expected(&games));
    }

    #[test]
    fn json_reads_back(
        seed: u64,
        form in select(JsonForm::ALL),
        encoding in encodings(),
        container in containers(),
    ) {
        prop_assume!(!matches!(encoding, Encoding::Windows1252));
        let games = samples(seed, 4);
        let text = form.write(&games);
        prop_assert_eq!(read(&container.pack(&encoding.encode(&text))), expected(&games));
    }
}

proptest! {
    #![proptest_config(fixed_cases(30, 2))]

    /// Long enough that chunks find their own split points, and that text without any is cut.
    #[test]
    fn frames_may_be_cut_anywhere(
        seed: u64,
        style in styles(),
        length in 500..90_000_usize,
        max_games in 1..400_usize,
    ) {
        let games = samples(seed, 300);
        let file = Container::Frames(length).pack(pgn(&games, style).as_bytes());
        prop_assert_eq!(read(&file), expected(&games));
        let first_games = read_with(&file, &format!("max_games = {max_games}")).unwrap();
        prop_assert_eq!(first_games, expected(&games[..max_games.min(games.len())]));
    }
}

#[test]
fn joined_files_read_as_one() {
    let games = samples(1, 3);
    let first = games[0].pgn(PgnStyle::default());
    let second = games[1].pgn(PgnStyle::default());
    let third = games[2].pgn(PgnStyle::default());
    let encodings = [
        Encoding::Utf8WithBom.encode(&first),
        Encoding::Windows1252.encode(&second),
        Encoding::Utf8WithBom.encode(&third),
    ];
    assert_eq!(read(&encodings.concat()), expected(&games));
    let frames =
        [Container::Frames(99).pack(first.as_bytes()), Container::Zstd.pack((second + &third).as_bytes())];
    assert_eq!(read(&frames.concat()), expected(&games));
    assert_eq!(read(&Container::Gzip.pack(&Container::Zip.pack(&frames.concat()))), expected(&games));
}
