//! Recognising moves whose pieces have the letters of another language than English.

/// The initials of pieces that English does not use, with the languages that a user is most likely to have.
const FOREIGN_INITIALS: [(u8, &str); 8] = [
    (b'S', "German or a Nordic language"),
    (b'L', "German, Dutch or a Nordic language"),
    (b'C', "French, Spanish, Italian or Portuguese"),
    (b'F', "French"),
    (b'A', "Spanish or Italian"),
    (b'P', "Dutch"),
    (b'D', "another language"),
    (b'T', "another language"),
];

/// The likely language of a word that could not be played, if it has the shape of a piece's move.
pub(super) fn language_of(word: &[u8]) -> Option<&'static str> {
    let [initial, .., b'a'..=b'h', b'1'..=b'8'] = word else { return None };
    // Transliteration leaves a caret for each letter of another script.
    if *initial == b'^' || !initial.is_ascii() {
        return Some("another script");
    }
    FOREIGN_INITIALS.iter().find(|(letter, _)| letter == initial).map(|&(_, language)| language)
}
