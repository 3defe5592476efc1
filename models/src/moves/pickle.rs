//! candle's parser of pickles, kept within bounds. Left alone, it lets a few bytes use up the memory or the stack.

use anyhow::{Context, Result, ensure};
use candle_core::pickle::{Object, OpCode, Stack};

/// A checkpoint's objects are nested about ten deep.
const MAX_DEPTH: usize = 64;
/// The parser copies an object whenever it is remembered or recalled. This bounds the bytes of all the copies.
const MAX_COPIED_BYTES: usize = 512 << 20;
const DAMAGED: &str = "its pickle is damaged, or holds more than tensors";

pub fn parse(mut pickle: &[u8]) -> Result<Object> {
    let mut stack = Stack::empty();
    let mut copied_bytes = 0;
    loop {
        // Room is made for a string before it is read.
        if let Some(string) = pickle.strip_prefix(&[OpCode::BinUnicode as u8]) {
            let (length, rest) = string.split_first_chunk().context(DAMAGED)?;
            ensure!(u32::from_le_bytes(*length) as usize <= rest.len(), DAMAGED);
        }
        let has_ended = stack.read(&mut pickle).ok().context(DAMAGED)?;
        if has_ended {
            return stack.finalize().ok().context(DAMAGED);
        }
        // An operation makes, changes or copies only the object on top.
        if let Some(top) = stack.stack().last() {
            copied_bytes += bytes_of(top, 0)?;
            ensure!(copied_bytes <= MAX_COPIED_BYTES, "its pickle unfolds into too many objects");
        }
    }
}

fn bytes_of(object: &Object, depth: usize) -> Result<usize> {
    ensure!(depth <= MAX_DEPTH, "its pickle is nested too deeply");
    let part = |part: &Object| bytes_of(part, depth + 1);
    let content = match object {
        Object::Int(_)
        | Object::Long(_)
        | Object::Float(_)
        | Object::Bool(_)
        | Object::None
        | Object::Mark => 0,
        Object::Unicode(text) => text.len(),
        Object::Class { module_name, class_name } => module_name.len() + class_name.len(),
        Object::Tuple(items) | Object::List(items) => items.iter().map(part).sum::<Result<_>>()?,
        Object::Dict(entries) => {
            entries.iter().flat_map(|(key, value)| [key, value]).map(part).sum::<Result<_>>()?
        }
        Object::Reduce { callable, args } | Object::Build { callable, args } => part(callable)? + part(args)?,
        Object::PersistentLoad(id) => part(id)?,
    };
    Ok(size_of::<Object>() + content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_pickle_that_would_take_all_the_memory_is_refused() {
        let nested = [b")".as_slice(), &b"\x85".repeat(500_000), b"."].concat();
        let doubling = [b")q\x00".as_slice(), &b"h\x00\x86q\x00".repeat(40), b"."].concat();
        let long_string = b"X\xff\xff\xff\xffab".to_vec();
        for (pickle, cause) in [(nested, "too deeply"), (doubling, "too many"), (long_string, "damaged")] {
            let error = parse(&pickle).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
