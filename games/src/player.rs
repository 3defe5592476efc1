use icu_normalizer::ComposingNormalizerBorrowed;

/// The hexadecimal digits after the `p` of a pseudonym.
const PSEUDONYM_DIGITS: usize = 20;
/// A zero-width space and a byte order mark, which come with text that is pasted.
const INVISIBLE: [char; 2] = ['\u{200b}', '\u{feff}'];

/// The key by which a player is known: the name without regard to case, spacing, or how its accents are encoded.
///
/// ```
/// use chessprint_games::PlayerId;
/// for spelling in [" ÉRABLE, ZOË", "Érable,Zoë", "Érable ,\u{a0} Zoë", "E\u{301}rable, Zoe\u{308}"] {
///     assert_eq!(PlayerId::new(spelling).unwrap().as_str(), "érable, zoë");
/// }
/// assert_ne!(PlayerId::new("Erable, Zoe"), PlayerId::new("Érable, Zoë"));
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
    #[inline]
    pub fn spelling(name: &str) -> Option<&str> {
        match name.trim() {
            "" | "?" => None,
            trimmed => Some(trimmed),
        }
    }

    /// The key of format version 1, which ignored only case. Two players whom it has stored may now share their
    /// [`new`](Self::new) key, and this tells them apart.
    pub fn as_spelled(name: &str) -> Option<Self> {
        Some(Self(fold_case(Self::spelling(name)?)))
    }

    /// Overwrites `key` with that of `spelling`. For a user name it does not allocate.
    #[inline]
    pub fn fold(spelling: &str, key: &mut String) {
        key.clear();
        if spelling.bytes().all(|byte| matches!(byte, b'-'..=b'z')) {
            key.push_str(spelling);
            key.make_ascii_lowercase();
        } else {
            Self::fold_words(spelling, key);
        }
    }

    fn fold_words(spelling: &str, key: &mut String) {
        let composed = ComposingNormalizerBorrowed::new_nfc().normalize(spelling);
        let text = fold_case(&composed).replace(INVISIBLE, "").replace(',', " , ");
        for word in text.split_whitespace() {
            if !key.is_empty() && word != "," {
                key.push(' ');
            }
            key.push_str(word);
        }
    }

    /// The name that stands for someone whose own has this keyed hash. With 80 bits of it, a collision among a hundred
    /// million players has odds of one in 200 million.
    pub fn pseudonym(hash: u128) -> String {
        format!("p{:0PSEUDONYM_DIGITS$x}", hash >> (u128::BITS as usize - 4 * PSEUDONYM_DIGITS))
    }

    /// Whether `name` has the form of a [`pseudonym`](Self::pseudonym).
    pub fn is_pseudonym(name: &str) -> bool {
        let digits = name.strip_prefix('p').unwrap_or_default();
        digits.len() == PSEUDONYM_DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// The key.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// By way of upper case, so that a final sigma and "ß" match their capitals.
fn fold_case(text: &str) -> String {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}
