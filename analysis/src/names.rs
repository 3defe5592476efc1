//! Names that a mistyped one may have meant.

use std::collections::BTreeSet;

/// The most that are offered.
const COUNT: usize = 3;
/// The least Jaro-Winkler similarity of a name that is offered.
const LIKE: f64 = 0.8;

/// The nearest so far of the names that have been considered.
///
/// ```
/// let mut near = chessprint_analysis::names::Suggestions::to("Aldre");
/// ["birch", "alder", "alder", "Alders"].into_iter().for_each(|name| near.consider(name));
/// assert_eq!(near.question().unwrap(), r#"did you mean "alder" or "Alders"?"#);
/// ```
pub struct Suggestions {
    typed: String,
    /// By their distance in millionths.
    nearest: BTreeSet<(u32, String)>,
}

impl Suggestions {
    /// For a name as it was typed.
    pub fn to(typed: &str) -> Self {
        Self { typed: typed.trim().to_lowercase(), nearest: BTreeSet::new() }
    }

    /// Keeps `name` if it is among the nearest.
    pub fn consider(&mut self, name: &str) {
        let lower = name.to_lowercase();
        // A surname alone, or a name without its club, is as good as a near miss.
        let floor = if self.typed.len() > 2 && lower.contains(&self.typed) { LIKE } else { 0.0 };
        let similarity = strsim::jaro_winkler(&self.typed, &lower).max(floor);
        if similarity >= LIKE {
            self.keep((((1.0 - similarity) * 1e6) as u32, name.into()));
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        other.nearest.into_iter().for_each(|entry| self.keep(entry));
    }

    fn keep(&mut self, entry: (u32, String)) {
        if self.nearest.insert(entry) && self.nearest.len() > COUNT {
            self.nearest.pop_last();
        }
    }

    /// `None` if no name was near.
    pub fn question(&self) -> Option<String> {
        let names: Vec<_> = self.nearest.iter().map(|(_, name)| format!("{name:?}")).collect();
        (!names.is_empty()).then(|| format!("did you mean {}?", names.join(" or ")))
    }
}
