//! Names that a user has typed, and those that a mistyped one may have meant.

use std::collections::BTreeSet;

use chessprint_config::Usage;
use chessprint_games::PlayerId;

const MAX_SUGGESTIONS: usize = 3;
/// The least Jaro-Winkler similarity of a name that is suggested.
const MIN_SIMILARITY: f64 = 0.8;

/// The player whom a user asks for by name.
pub fn asked_player(name: &str) -> Result<PlayerId, Usage> {
    PlayerId::new(name)
        .ok_or_else(|| Usage("a player needs a name: `?` and an empty one stand for nobody".into()))
}

/// The search for a typed name among stored ones. Format version 1 may have stored a player under several spellings, and
/// each is found by its own.
pub(crate) struct NameSearch<'a, T> {
    typed: &'a str,
    id: Option<PlayerId>,
    found: Option<T>,
    is_spelled_alike: bool,
    suggestions: Suggestions,
}

impl<'a, T> NameSearch<'a, T> {
    pub fn new(typed: &'a str) -> Result<Self, Usage> {
        let id = Some(asked_player(typed)?);
        Ok(Self { typed, id, found: None, is_spelled_alike: false, suggestions: Suggestions::to(typed) })
    }

    /// `item` makes what is kept if `name` is the best match so far.
    pub fn consider(&mut self, name: &str, item: impl FnOnce() -> T) {
        if PlayerId::new(name) != self.id {
            self.suggestions.consider(name);
            return;
        }
        let is_spelled_alike = PlayerId::as_spelled(name) == PlayerId::as_spelled(self.typed);
        if self.found.is_none() || is_spelled_alike {
            self.found = Some(item());
            self.is_spelled_alike = is_spelled_alike;
        }
    }

    /// Whether no other name can match better.
    pub fn is_done(&self) -> bool {
        self.is_spelled_alike
    }

    /// The best match, or else the names that may have been meant.
    pub fn finish(self) -> Result<T, Suggestions> {
        self.found.ok_or(self.suggestions)
    }
}

/// The nearest so far of the names that have been considered.
///
/// ```
/// let mut suggestions = chessprint_analysis::names::Suggestions::to("Aldre");
/// for name in ["birch", "alder", "alder", "Alders"] {
///     suggestions.consider(name);
/// }
/// assert_eq!(suggestions.question().unwrap(), r#"did you mean "alder" or "Alders"?"#);
/// ```
pub struct Suggestions {
    typed: String,
    nearest: BTreeSet<Suggestion>,
}

/// The nearest sorts first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suggestion {
    /// One minus the similarity, in millionths.
    distance: u32,
    name: String,
}

impl Suggestions {
    /// For a name as it was typed.
    pub fn to(typed: &str) -> Self {
        Self { typed: typed.trim().to_lowercase(), nearest: BTreeSet::new() }
    }

    /// Keeps `name` if it is among the nearest.
    pub fn consider(&mut self, name: &str) {
        let lower = name.to_lowercase();
        let mut similarity = strsim::jaro_winkler(&self.typed, &lower);
        // A surname alone, or a name without its club, is as good as a near miss.
        if self.typed.len() > 2 && lower.contains(&self.typed) {
            similarity = similarity.max(MIN_SIMILARITY);
        }
        if similarity >= MIN_SIMILARITY {
            self.insert(Suggestion { distance: ((1.0 - similarity) * 1e6) as u32, name: name.into() });
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for suggestion in other.nearest {
            self.insert(suggestion);
        }
    }

    fn insert(&mut self, suggestion: Suggestion) {
        self.nearest.insert(suggestion);
        if self.nearest.len() > MAX_SUGGESTIONS {
            self.nearest.pop_last();
        }
    }

    /// "did you mean ...?", or `None` if no name was near.
    pub fn question(&self) -> Option<String> {
        if self.nearest.is_empty() {
            return None;
        }
        let names: Vec<_> = self.nearest.iter().map(|suggestion| format!("{:?}", suggestion.name)).collect();
        Some(format!("did you mean {}?", names.join(" or ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stored_spelling_of_a_name_is_found_by_itself() {
        for (typed, expected) in [("alder,ann", 1), ("Alder, Ann", 2), ("Alder,  Ann", 1)] {
            let mut search = NameSearch::new(typed).unwrap();
            for (row, name) in ["birch", "Alder,Ann", "Alder, Ann"].into_iter().enumerate() {
                search.consider(name, || row);
            }
            assert_eq!(search.finish().ok(), Some(expected), "{typed}");
        }
    }
}
