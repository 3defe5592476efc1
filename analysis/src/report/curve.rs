//! A game's forecasts as stacked bands: White's chances from the bottom, and Black's from the top.

use maud::{Markup, html};

use super::page;
use crate::outcome::Curve;

const WIDTH: f32 = 880.0;
const HEIGHT: f32 = 330.0;
/// The edges of the bands.
const LEFT: f32 = 46.0;
const RIGHT: f32 = WIDTH - 14.0;
const TOP: f32 = 62.0;
const BOTTOM: f32 = HEIGHT - 44.0;
const MARK: &str = "#d9660f";

/// A file of its own, with the games one below another.
pub fn curves_as_svg(curves: &[Curve]) -> String {
    drawing(curves).into_string()
}

/// The same in a page.
pub fn curves_as_page(curves: &[Curve]) -> String {
    let body = html! {
        p { "The chances after each ply, knowing only what came before. Light is a win for White, grey a draw, and dark a win for Black." }
        (drawing(curves))
    };
    page("Forecasts", &body)
}

fn drawing(curves: &[Curve]) -> Markup {
    let height = HEIGHT * curves.len() as f32;
    html! {
        svg.curves xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) } font-family="system-ui, sans-serif" font-size="12" role="img" {
            rect width=(WIDTH) height=(height) fill="#fff" {}
            @for (index, curve) in curves.iter().enumerate() { g transform={ "translate(0 " (HEIGHT * index as f32) ")" } { (game(curve)) } }
        }
    }
}

fn game(Curve { title, points, turning_points }: &Curve) -> Markup {
    let last = points.last().map_or(0, |point| point.0).max(2);
    let x = |ply: usize| (LEFT + (RIGHT - LEFT) * ply.saturating_sub(1) as f32 / (last - 1) as f32).round();
    let y = |share: f32| (10.0 * (BOTTOM + (TOP - BOTTOM) * share)).round() / 10.0;
    // From the bottom up to the sum of the first so many chances.
    let band = |classes: usize| {
        let edge = points
            .iter()
            .map(|(ply, chances)| format!("{},{} ", x(*ply), y(chances[..classes].iter().sum())));
        format!("{}{RIGHT},{BOTTOM} {LEFT},{BOTTOM}", edge.collect::<String>())
    };
    html! {
        text x=(LEFT) y="20" font-size="15" font-weight="600" { (chessprint_telemetry::printable(title)) }
        @for (classes, colour) in [(3, "#2f3540"), (2, "#9aa3b2"), (1, "#eef0f3")] { path d={ "M" (band(classes)) "Z" } fill=(colour) {} }
        @for share in [0.0, 0.5, 1.0] { text x=(LEFT - 7.0) y=(y(share) + 4.0) text-anchor="end" { (100.0 * share) "%" } }
        @for number in (0..=last / 2).step_by(5 * last.div_ceil(160)).skip(1) { text x=(x(2 * number)) y=(BOTTOM + 16.0) text-anchor="middle" { (number) } }
        text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 33.0) text-anchor="middle" { "move" }
        @for (index, (ply, name)) in turning_points.iter().enumerate() {
            @let label = TOP - 6.0 - 14.0 * (index % 2) as f32;
            line x1=(x(*ply)) x2=(x(*ply)) y1=(label + 3.0) y2=(BOTTOM) stroke=(MARK) stroke-width="1.5" {}
            text x=(x(*ply).min(RIGHT - 24.0)) y=(label) fill=(MARK) text-anchor="middle" { (name) }
        }
    }
}
