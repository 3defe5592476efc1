//! Any text gives the same games however it is cut into frames.
#![no_main]

use chessprint_dataset::{pack_frames, pgn::Games};
use chessprint_fuzz::{describe, describe_file};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The first byte chooses the size of the frames.
    let Some((&choice, text)) = input.split_first() else { return };
    let frame_bytes = 64 + 4 * usize::from(choice);
    let text = [b"[Event \"fuzz\"]\n", text].concat();
    let mut file = Vec::new();
    pack_frames(&text, frame_bytes, 1, &mut file).expect("memory to write to");
    if let Some(games) = describe_file(&file) {
        assert_eq!(games, describe(&mut Games::new(&text)));
    }
});
