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
