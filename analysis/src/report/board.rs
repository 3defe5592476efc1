//! A chess diagram.

use chessprint_games::{PackedMove, Side};
use maud::{Markup, html};
use shakmaty::{Chess, Position, Role, Square};

/// Keeps a phone from drawing the pawn as an emoji.
const AS_TEXT: char = '\u{fe0e}';

/// Seen from `side`, with the squares of the last move marked.
pub fn diagram(position: &Chess, last_move: Option<PackedMove>, side: Side) -> Markup {
    let is_marked = |square| last_move.is_some_and(|played| played.from() == square || played.to() == square);
    html! {
        svg.board viewBox="0 0 80 80" role="img" aria-label=(position.board().to_string()) {
            @for square in Square::ALL {
                @let (x, y) = corner(square, side);
                rect.dark[square.is_dark()].marked[is_marked(square)] x=(x) y=(y) width="10" height="10" {}
                @if let Some(piece) = position.board().piece_at(square) {
                    text.white[piece.color.is_white()] x=(x + 5) y=(y + 8) { (glyph(piece.role)) (AS_TEXT) }
                }
            }
        }
    }
}

/// The left and the top of a square.
fn corner(square: Square, side: Side) -> (u32, u32) {
    let seen = if side == Side::White { square } else { square.rotate_180() };
    (10 * seen.file() as u32, 70 - 10 * seen.rank() as u32)
}

/// The filled ones, which the style sheet colours.
fn glyph(role: Role) -> char {
    match role {
        Role::King => '♚',
        Role::Queen => '♛',
        Role::Rook => '♜',
        Role::Bishop => '♝',
        Role::Knight => '♞',
        Role::Pawn => '♟',
    }
}
