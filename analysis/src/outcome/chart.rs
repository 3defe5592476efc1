//! A game's forecasts as stacked bands: White's probability from the bottom, and Black's from the top.

use chessprint_telemetry::printable;
use maud::{Markup, html};

use super::curve::{CurvePoint, ForecastCurve, TurningPoint};
use crate::report::html::{document, page};

const WIDTH: f32 = 880.0;
/// Of one game's chart.
const HEIGHT: f32 = 330.0;
// The edges of the bands.
const LEFT: f32 = 46.0;
const RIGHT: f32 = WIDTH - 14.0;
const TOP: f32 = 62.0;
const BOTTOM: f32 = HEIGHT - 44.0;

const WHITE_COLOUR: &str = "#eef0f3";
const DRAW_COLOUR: &str = "#9aa3b2";
const BLACK_COLOUR: &str = "#2f3540";
const TURNING_POINT_COLOUR: &str = "#d9660f";

/// An SVG file, with the games one below another.
pub fn curves_as_svg(curves: &[ForecastCurve]) -> String {
    document(draw_games(curves))
}

/// The same in an HTML page.
pub fn curves_as_page(curves: &[ForecastCurve]) -> String {
    let body = html! {
        p { "The chances after each ply, knowing only what came before. Light is a win for White, grey a draw, and dark a win for Black." }
        (draw_games(curves))
    };
    page("Forecasts", &body)
}

fn draw_games(curves: &[ForecastCurve]) -> Markup {
    let height = HEIGHT * curves.len() as f32;
    html! {
        svg.curves xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) }
            font-family="system-ui, sans-serif" font-size="12" role="img" {
            rect width=(WIDTH) height=(height) fill="#fff" {}
            @for (index, curve) in curves.iter().enumerate() {
                g transform={ "translate(0 " (HEIGHT * index as f32) ")" } { (draw_game(curve)) }
            }
        }
    }
}

fn draw_game(ForecastCurve { title, points, turning_points }: &ForecastCurve) -> Markup {
    let last_ply = points.last().map_or(0, |point| point.ply).max(2);
    // Every fifth move is labelled, or fewer in a game of over 160 plies.
    let labelled_moves = (0..=last_ply / 2).step_by(5 * last_ply.div_ceil(160)).skip(1);
    html! {
        text x=(LEFT) y="20" font-size="15" font-weight="600" { (printable(title)) }
        // Each band is drawn over the one before.
        path d=(band_path(points, 3, last_ply)) fill=(BLACK_COLOUR) {}
        path d=(band_path(points, 2, last_ply)) fill=(DRAW_COLOUR) {}
        path d=(band_path(points, 1, last_ply)) fill=(WHITE_COLOUR) {}
        @for share in [0.0, 0.5, 1.0] {
            text x=(LEFT - 7.0) y=(y_of(share) + 4.0) text-anchor="end" { (100.0 * share) "%" }
        }
        @for number in labelled_moves {
            text x=(x_of(2 * number, last_ply)) y=(BOTTOM + 16.0) text-anchor="middle" { (number) }
        }
        text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 33.0) text-anchor="middle" { "move" }
        @for (index, TurningPoint { ply, played }) in turning_points.iter().enumerate() {
            @let x = x_of(*ply, last_ply);
            // Labels alternate between two heights, so that neighbours do not overlap.
            @let label_y = TOP - 6.0 - 14.0 * (index % 2) as f32;
            line x1=(x) x2=(x) y1=(label_y + 3.0) y2=(BOTTOM) stroke=(TURNING_POINT_COLOUR) stroke-width="1.5" {}
            text x=(x.min(RIGHT - 24.0)) y=(label_y) fill=(TURNING_POINT_COLOUR) text-anchor="middle" { (played) }
        }
    }
}

/// The area from the bottom up to the summed probability of the first `classes` results.
fn band_path(points: &[CurvePoint], classes: usize, last_ply: usize) -> String {
    let mut edge = String::new();
    for CurvePoint { ply, probabilities } in points {
        edge += &format!("{},{} ", x_of(*ply, last_ply), y_of(probabilities[..classes].iter().sum()));
    }
    format!("M{edge}{RIGHT},{BOTTOM} {LEFT},{BOTTOM}Z")
}

fn x_of(ply: usize, last_ply: usize) -> f32 {
    (LEFT + (RIGHT - LEFT) * ply.saturating_sub(1) as f32 / (last_ply - 1) as f32).round()
}

fn y_of(share: f32) -> f32 {
    (10.0 * (BOTTOM + (TOP - BOTTOM) * share)).round() / 10.0
}
