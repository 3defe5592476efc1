//! Any legal game, in any accepted form, reads back the same.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use crate::support::{Container, Sample, Style, expected, pgn, read, read_with, samples};

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16 { is_big_endian: bool, has_mark: bool },
    Windows1252,
}

impl Encoding {
    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => format!("\u{feff}{text}").into(),
            Self::Utf16 { is_big_endian, has_mark } => {
                let units = has_mark.then_some(0xfeff).into_iter().chain(text.encode_utf16());
                units.flat_map(if is_big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect()
            }
            Self::Windows1252 => encoding_rs::WINDOWS_1252.encode(text).0.into(),
        }
    }
}

fn encodings() -> impl Strategy<Value = Encoding> {
    let utf16 =
        any::<[bool; 2]>().prop_map(|[is_big_endian, has_mark]| Encoding::Utf16 { is_big_endian, has_mark });
    prop_oneof![3 => select(&[Encoding::Utf8, Encoding::Utf8WithMark, Encoding::Windows1252][..]), 1 => utf16]
}

fn containers() -> impl Strategy<Value = Container> {
    let whole =
        select(&[Container::None, Container::Zstd, Container::Gzip, Container::Bzip2, Container::Zip][..]);
    prop_oneof![whole, (40..5000_usize).prop_map(Container::Frames)]
}

fn styles() -> impl Strategy<Value = Style> {
    (any::<[bool; 4]>(), 0..=2_usize).prop_map(|([uci, no_numbers, annotated, wrapped], tight)| Style {
        uci,
        no_numbers,
        annotated,
        wrapped,
        tight,
    })
}

fn lichess_json(sample: &Sample) -> String {
    let moves: Vec<_> = sample.moves.iter().map(|(_, san)| san.to_string()).collect();
    let (status, winner) = match sample.outcome.half_points() {
        Some(1) => ("draw", None),
        Some(points) => ("resign", Some(if points == 2 { "white" } else { "black" })),
        None => ("started", None),
    };
    let players = json!({"white": {"user": {"name": sample.white}}, "black": {"aiLevel": 3}});
    json!({"variant": "standard", "players": players, "status": status, "winner": winner, "moves": moves.join(" "), "clocks": sample.centiseconds})
        .to_string()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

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
    fn json_reads_back(seed: u64, form in 0..3, encoding in encodings(), container in containers()) {
        prop_assume!(!matches!(encoding, Encoding::Windows1252));
        let games = samples(seed, 4);
        let lichess = games.iter().map(lichess_json).collect::<Vec<_>>();
        let chess_com: Vec<_> = games.iter().map(|game| json!({"pgn": game.pgn(Style::default()), "rated": true})).collect();
        let text = match form {
            0 => lichess.join("\r\n"),
            1 => format!("[\n{}]", lichess.join(",\n")),
            _ => format!("{:#}", json!({"games": chess_com})),
        };
        prop_assert_eq!(read(&container.pack(&encoding.encode(&text))), expected(&games));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    /// Long enough that pieces find their own seams, and that text without seams is cut.
    #[test]
    fn frames_may_be_cut_anywhere(seed: u64, style in styles(), length in 500..90_000_usize, cap in 1..400_usize) {
        let games = samples(seed, 300);
        let file = Container::Frames(length).pack(pgn(&games, style).as_bytes());
        prop_assert_eq!(read(&file), expected(&games));
        prop_assert_eq!(read_with(&file, &format!("max_games = {cap}")).unwrap(), expected(&games[..cap.min(300)]));
    }
}

#[test]
fn joined_files_read_as_one() {
    let games = samples(1, 3);
    let [first, second, third] = [0, 1, 2].map(|index| games[index].pgn(Style::default()));
    let encodings = [
        Encoding::Utf8WithMark.encode(&first),
        Encoding::Windows1252.encode(&second),
        Encoding::Utf8WithMark.encode(&third),
    ];
    assert_eq!(read(&encodings.concat()), expected(&games));
    let frames =
        [Container::Frames(99).pack(first.as_bytes()), Container::Zstd.pack((second + &third).as_bytes())];
    assert_eq!(read(&frames.concat()), expected(&games));
    assert_eq!(read(&Container::Gzip.pack(&Container::Zip.pack(&frames.concat()))), expected(&games));
}
