//! Any text gives the same games however it is cut into frames.
#![no_main]

use chessprint_dataset::{pack_frames, pgn::Games};
use chessprint_fuzz::{describe, describe_file};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&length, text)) = input.split_first() else { return };
    let text = [b"[Event \"fuzz\"]\n", text].concat();
    let mut file = Vec::new();
    pack_frames(&text, 64 + 4 * usize::from(length), 1, &mut file).expect("memory to write to");
    if let Some(games) = describe_file(&file) {
        assert_eq!(games, describe(&mut Games::new(&text)));
    }
});
