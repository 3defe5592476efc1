//! The people who must stay out of a folder, kept without their names.

use std::{collections::BTreeSet, ops::Range};

use anyhow::{Context, Result};
use chessprint_config::misuse;
use chessprint_games::PlayerId;
use chessprint_store::{Location, file, folder::FORGOTTEN_FILE};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What takes the place of their name in a text.
const HIDDEN: &str = "(hidden)";

/// `forgotten.json`. It gives no name away, but whoever has the file can test a guess.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Forgotten {
    /// Random, so that two folders' lists cannot be matched, nor looked up in a table of hashes.
    salt: String,
    /// The first half of the SHA-256 of the salt and a player's id.
    hashes: BTreeSet<String>,
}

impl Forgotten {
    /// Empty if nobody has been forgotten in `folder`.
    pub fn read(folder: &Location) -> Result<Self> {
        let location = folder.join(FORGOTTEN_FILE);
        if !location.exists()? {
            return Ok(Self::default());
        }
        file::read_json(&location).context(
            "forgotten people might come back: restore that file, or remove it and forget them again",
        )
    }

    /// Adds some people to the list in `folder`, and returns the whole list.
    pub fn add(folder: &Location, people: &[PlayerId]) -> Result<Self> {
        let mut list = Self::read(folder)?;
        if list.salt.is_empty() {
            list.salt = format!("{:032x}", rand::random::<u128>());
        }
        for person in people {
            list.hashes.insert(list.hash(person));
        }
        list.write(folder)?;
        Ok(list)
    }

    /// Adds everyone on this list to that of `folder`, which must be empty or have begun as a copy of this one.
    pub fn add_to(&self, folder: &Location) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut list = Self::read(folder)?;
        if !list.is_empty() && list.salt != self.salt {
            misuse!(
                "{folder} has its own {FORGOTTEN_FILE}, and two cannot be joined: remove the copy, and `forget` those people here"
            );
        }
        list.salt.clone_from(&self.salt);
        list.hashes.extend(self.hashes.iter().cloned());
        list.write(folder)
    }

    /// Makes it the list of `folder`.
    pub fn write(&self, folder: &Location) -> Result<()> {
        folder.join(FORGOTTEN_FILE).write(file::to_json(self)?.as_bytes())
    }

    /// A text that changes when the list does. It is empty if the list is.
    pub fn version(&self) -> String {
        self.hashes.iter().cloned().collect()
    }

    /// Whether it has nobody.
    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// Whether it has the player of this name, however that is spelled.
    pub fn contains(&self, name: &str) -> bool {
        !self.is_empty() && PlayerId::new(name).is_some_and(|id| self.hashes.contains(&self.hash(&id)))
    }

    /// Replaces their names in some texts, and returns whether there were any.
    ///
    /// A source may be called after its player, as are `lichess:@alder` and `games/lichess_alder_2022.pgn`.
    pub fn hide_in(&self, texts: &mut [String]) -> bool {
        let mut has_hidden = false;
        for text in texts {
            let mut searched = 0;
            while let Some(name) = self.first_name_in(&text[searched..]) {
                text.replace_range(searched + name.start..searched + name.end, HIDDEN);
                searched += name.start + HIDDEN.len();
                has_hidden = true;
            }
        }
        has_hidden
    }

    /// A name begins and ends where a word does.
    fn first_name_in(&self, text: &str) -> Option<Range<usize>> {
        let mut starts = vec![0];
        let mut ends = Vec::new();
        for (index, separator) in text.match_indices(|letter: char| !letter.is_alphanumeric()) {
            ends.push(index);
            starts.push(index + separator.len());
        }
        ends.push(text.len());
        let mut parts = starts.iter().flat_map(|&start| ends.iter().map(move |&end| start..end));
        parts.find(|part| !part.is_empty() && self.contains(&text[part.clone()]))
    }

    fn hash(&self, id: &PlayerId) -> String {
        let digest = Sha256::new().chain_update(&self.salt).chain_update(id.as_str()).finalize();
        digest.iter().take(digest.len() / 2).map(|byte| format!("{byte:02x}")).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_in_any_spelling_and_inside_a_path() {
        let folder = tempfile::tempdir().unwrap();
        let folder = Location::on_disk(folder.path());
        let people = ["Alder_7", "Birch, Bo"].map(|name| PlayerId::new(name).unwrap());
        Forgotten::add(&folder, &people).unwrap();
        let list = Forgotten::read(&folder).unwrap();
        assert!(list.contains("birch,bo"));
        assert!(!list.contains("Alder"));

        let mut sources = ["lichess:@ALDER_7", "in/site_alder_7_2022.pgn", "alder_77.pgn"].map(String::from);
        assert!(list.hide_in(&mut sources));
        assert_eq!(sources, ["lichess:@(hidden)", "in/site_(hidden)_2022.pgn", "alder_77.pgn"]);
    }
}
