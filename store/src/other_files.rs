//! Files that users take for a model, and what they can do about each.

/// What the file seems to be and the remedy, if its first bytes show it.
pub fn describe(bytes: &[u8]) -> Option<&'static str> {
    // In a safetensors file, damaged or not, JSON follows eight bytes of length.
    if bytes.get(8..10) == Some(b"{\"") {
        return None;
    }
    let text = bytes.trim_ascii_start();
    Some(match bytes {
        // The version of the format is field 1, and the producer or the graph comes next.
        [0x08, 1..=0x20, 0x12 | 0x1a | 0x28 | 0x3a, ..] => {
            "an ONNX network, which is not read: give a model.safetensors, or for moves lc0's own .pb.gz file"
        }
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => {
            "a zip archive or a PyTorch checkpoint: give a model.safetensors that chessprint has written, for moves a file \
             of Maia-3's, or for --init what safetensors.torch.save_file makes"
        }
        [b'7', b'z', 0xbc, 0xaf, ..] => "a 7z archive: unpack it with `7z x` first",
        _ if text.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer: `git lfs pull` fetches the file itself"
        }
        _ if text.starts_with(b"<") => {
            "a web page: download the file itself, by the page's raw or download link"
        }
        _ => return None,
    })
}
