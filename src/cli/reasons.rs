//! Why two players resemble each other, in words.

use chessprint_telemetry::counted;

use crate::Why;

/// The lines that explain the match with `player`.
pub fn words(player: &str, why: &Why) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(shares) = shares(why) {
        lines.push(format!("The likeness to {player} comes from {shares}"));
    }
    for line in &why.lines {
        let colour = if line.black { "Black" } else { "White" };
        let games = counted(line.games, "game");
        lines.push(format!(
            "  as {colour}, {} ({games}, and {} of {player}'s)",
            line.moves, line.enrolled_games
        ));
    }
    lines
}

/// Such as `openings 60%, play 15%, clock 25%`, of the parts that add to the score. `None` if none does.
fn shares(why: &Why) -> Option<String> {
    let mut parts = vec![("openings", why.openings), ("play", why.play), ("clock", why.clock)];
    parts.retain(|&(_, part)| part > 0.0);
    let total: f32 = parts.iter().map(|(_, part)| part).sum();
    let shares: Vec<_> =
        parts.iter().map(|(name, part)| format!("{name} {:.0}%", 100.0 * part / total)).collect();
    (!shares.is_empty()).then(|| shares.join(", "))
}
