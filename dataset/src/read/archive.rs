//! Zip and tar archives, whose members are read one after another.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
};

use anyhow::{Context, Result, bail};

use super::{
    chunk::{Chunk, Sink},
    container::Unpacker,
    error::{Damage, NoGames},
};

/// The zeros that end a tar archive.
const TAR_END_BYTES: u64 = 1024;
/// A member that marks a zip archive as a document, and what the user can do about one.
const DOCUMENTS: [(&str, &str); 3] = [
    ("xl/workbook.xml", "it is an Excel workbook: save its sheet as CSV"),
    ("word/document.xml", "it is a Word document: save it as plain text"),
    ("content.xml", "it is an OpenDocument file: save it as CSV or as plain text"),
];

impl Unpacker<'_> {
    pub(super) fn unzip(&self, input: &mut dyn Read, depth: u8, sink: Sink<'_>) -> Result<()> {
        let file = BufReader::new(self.seekable_file(input, depth)?);
        let mut archive = zip::ZipArchive::new(file).map_err(|error| Damage(error.to_string()))?;
        if let Some(&(_, refusal)) =
            DOCUMENTS.iter().find(|(member, _)| archive.index_for_name(member).is_some())
        {
            bail!(NoGames(refusal.into()));
        }
        let mut has_games = false;
        for index in 0..archive.len() {
            let mut member = archive.by_index(index)?;
            if !member.is_dir() {
                let name = String::from_utf8_lossy(member.name_raw()).into_owned();
                let size = member.size();
                has_games |= self.read_member(&mut member, &name, size, depth, sink)?;
            }
        }
        require_games(has_games)
    }

    pub(super) fn untar(&self, input: &mut dyn Read, depth: u8, sink: Sink<'_>) -> Result<()> {
        let mut archive = tar::Archive::new(input.take(u64::MAX));
        // Archives may have been concatenated.
        archive.set_ignore_zeros(true);
        let mut members_end = 0;
        let mut has_games = false;
        for member in archive.entries()? {
            let member = member.map_err(Damage::from)?;
            members_end = member.raw_file_position().saturating_add(member.size());
            if member.header().entry_type().is_file() {
                let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
                let size = member.size();
                let mut member = ExactReader { input: member, unread: size };
                has_games |= self.read_member(&mut member, &name, size, depth, sink)?;
            }
        }
        let bytes_read = u64::MAX - archive.into_inner().limit();
        if bytes_read < members_end.saturating_add(TAR_END_BYTES) {
            bail!(Damage("it is cut off".into()));
        }
        require_games(has_games)
    }

    /// Returns whether the member holds games. One that does not is passed over.
    fn read_member(
        &self,
        member: &mut dyn Read,
        name: &str,
        size: u64,
        depth: u8,
        sink: Sink<'_>,
    ) -> Result<bool> {
        match self.unpack(member, depth + 1, sink) {
            Ok(()) => {
                sink(Chunk::End { offset: size })?;
                Ok(true)
            }
            Err(error) if error.is::<NoGames>() => {
                let is_from_macos = name.split('/').any(|part| part == "__MACOSX" || part.starts_with("._"));
                if !is_from_macos {
                    tracing::warn!("passing over {name} in {}: {error}", self.source.name());
                }
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    /// The bytes of `input` as a file. A zip's directory is at its end, so it cannot be read as a stream.
    fn seekable_file(&self, input: &mut dyn Read, depth: u8) -> Result<File> {
        if depth == 0
            && let Some(path) = self.source.path()
        {
            // Reading to the end verifies the source's checksum, if it has one.
            io::copy(input, &mut io::sink()).map_err(Damage::from)?;
            return Ok(File::open(path)?);
        }
        let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
        io::copy(input, &mut file)?;
        file.rewind()?;
        Ok(file)
    }
}

fn require_games(has_games: bool) -> Result<()> {
    if !has_games {
        bail!(NoGames("it is an archive with no games in it".into()));
    }
    Ok(())
}

/// Fails if its input ends early, which a member of a tar archive would do silently.
struct ExactReader<R> {
    input: R,
    unread: u64,
}

impl<R: Read> Read for ExactReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if length == 0 && self.unread > 0 && !buffer.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.unread = self.unread.saturating_sub(length as u64);
        Ok(length)
    }
}
