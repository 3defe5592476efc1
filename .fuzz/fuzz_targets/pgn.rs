//! No text makes the PGN reader panic, or accept an illegal game.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    chessprint_fuzz::describe(&mut chessprint_dataset::pgn::Games::new(text));
});
