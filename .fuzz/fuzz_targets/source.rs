//! No file makes the handling of containers, encodings and JSON panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    chessprint_fuzz::describe_file(bytes);
});
