/// The key by which a player is known: the name without regard to case.
///
/// ```
/// use chessprint_games::PlayerId;
/// assert_eq!(PlayerId::new("Érable, Zoë"), PlayerId::new(" ÉRABLE, ZOË"));
/// assert_eq!(PlayerId::new("?"), None);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlayerId(String);

impl PlayerId {
    /// `None` for `?` and for no name, which stand for nobody.
    pub fn new(name: &str) -> Option<Self> {
        let mut key = String::new();
        Self::fold(Self::spelling(name)?, &mut key);
        Some(Self(key))
    }

    /// The name without the space around it, unless it stands for nobody.
    pub fn spelling(name: &str) -> Option<&str> {
        match name.trim() {
            "" | "?" => None,
            trimmed => Some(trimmed),
        }
    }

    /// Overwrites `key` with `spelling` case-folded, for loops that must not allocate.
    pub fn fold(spelling: &str, key: &mut String) {
        key.clear();
        if spelling.is_ascii() {
            key.push_str(spelling);
            key.make_ascii_lowercase();
        } else {
            // By way of upper case, so that a final sigma and "ß" match their capitals.
            key.extend(spelling.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase));
        }
    }

    /// The key.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}
