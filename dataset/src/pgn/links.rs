//! Which game a link to Lichess or to chess.com stands for.

/// The characters in a Lichess game's id, and in the longer one of a player's own link, which starts with it.
pub(crate) const LICHESS_ID_LENGTH: usize = 8;
const LICHESS_PLAYER_LINK_LENGTH: usize = 12;
/// Pages of Lichess whose names look like a game's id.
const LICHESS_PAGES: [&[u8]; 5] = [b"analysis", b"training", b"practice", b"insights", b"streamer"];

/// The game's id in a link to Lichess.
pub(super) fn lichess_id(link: &[u8]) -> Option<&[u8]> {
    let path =
        link.strip_prefix(b"https://lichess.org/").or_else(|| link.strip_prefix(b"http://lichess.org/"))?;
    let length = path.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let has_id_length = matches!(length, LICHESS_ID_LENGTH | LICHESS_PLAYER_LINK_LENGTH);
    (has_id_length && !LICHESS_PAGES.contains(&&path[..length])).then(|| &path[..LICHESS_ID_LENGTH])
}

/// Any link to a game on chess.com, in the form that its API gives.
pub(super) fn chess_com_link(link: &[u8]) -> Option<String> {
    let link = str::from_utf8(link).ok()?.to_ascii_lowercase();
    let (_, path) = link.split_once("chess.com/")?;
    let (page, after) =
        ["game?id=", "game.html?id=", "#g=", "game/"].iter().find_map(|mark| path.split_once(mark))?;
    let after = after.split(['?', '#', '&']).next()?;
    let words: Vec<_> = page.split('/').chain(after.split('/')).collect();
    let number =
        after.split('/').find(|word| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()))?;
    // Each kind of game is numbered by itself.
    let kind = if words.contains(&"daily") || words.contains(&"echess") {
        "daily"
    } else if words.contains(&"computer") {
        "computer"
    } else if words.contains(&"variants") || words.contains(&"pgn") {
        return None;
    } else {
        "live"
    };
    Some(format!("https://www.chess.com/game/{kind}/{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_chess_com_link_gives_one() {
        let canonical = |path: &str| chess_com_link(format!("https://www.chess.com/{path}").as_bytes());
        for path in [
            "game/live/71",
            "live/game/71",
            "game/71",
            "de/game/live/71?username=a3",
            "analysis/game/live/71?tab=analysis&move=12",
            "analysis/game/live/71/review",
            "livechess/game?id=71",
            "live#g=71",
        ] {
            assert_eq!(canonical(path).unwrap(), "https://www.chess.com/game/live/71", "{path}");
        }
        for path in ["game/daily/71", "daily/game/71", "echess/game?id=71"] {
            assert_eq!(canonical(path).unwrap(), "https://www.chess.com/game/daily/71", "{path}");
        }
        for path in ["analysis", "games/view/71", "game/live/", "member/71"] {
            assert_eq!(canonical(path), None, "{path}");
        }
    }
}
