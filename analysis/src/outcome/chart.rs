//! A game's forecasts as stacked bands: White's probability from the bottom, and Black's from the top. Its moves are below.

use chessprint_games::Outcome;
use chessprint_telemetry::printable;
use maud::{Markup, html};

use super::curve::{CurvePoint, ForecastCurve, TurningPoint, numbered};
use crate::report::html::{document, page};

const WIDTH: f32 = 880.0;
/// Of one game's chart, without its moves.
const HEIGHT: f32 = 330.0;
// The edges of the bands.
const LEFT: f32 = 46.0;
const RIGHT: f32 = WIDTH - 14.0;
const TOP: f32 = 62.0;
const BOTTOM: f32 = HEIGHT - 44.0;
// The moves are in columns, with so many of each side's to a line.
const MOVES_PER_LINE: usize = 7;
const LINE_HEIGHT: f32 = 17.0;
const GAP_AFTER_MOVES: f32 = 26.0;

const WHITE_COLOUR: &str = "#eef0f3";
const DRAW_COLOUR: &str = "#9aa3b2";
const BLACK_COLOUR: &str = "#2f3540";
const NUMBER_COLOUR: &str = "#667080";
const TURNING_POINT_COLOUR: &str = "#d9660f";

/// An SVG file, with the games one below another.
pub fn curves_as_svg(curves: &[ForecastCurve]) -> String {
    document(draw_games(curves))
}

/// The same in an HTML page.
pub fn curves_as_page(curves: &[ForecastCurve]) -> String {
    let body = html! {
        p { "The chances after each ply, knowing only what came before. Light is a win for White, grey a draw, and dark a win for Black. Point at a ply for its figures." }
        (draw_games(curves))
    };
    page("Forecasts", &body)
}

fn draw_games(curves: &[ForecastCurve]) -> Markup {
    let mut tops = Vec::new();
    let mut height = 0.0;
    for curve in curves {
        tops.push(height);
        let lines = curve.moves.len().div_ceil(2 * MOVES_PER_LINE);
        height += HEIGHT + LINE_HEIGHT * lines as f32 + GAP_AFTER_MOVES;
    }
    html! {
        svg.curves xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 " (WIDTH) " " (height) }
            font-family="system-ui, sans-serif" font-size="12" role="img" {
            rect width=(WIDTH) height=(height) fill="#fff" {}
            @for (curve, top) in curves.iter().zip(tops) {
                g transform={ "translate(0 " (top) ")" } { (draw_chart(curve)) (draw_moves(curve)) }
            }
        }
    }
}

fn draw_chart(ForecastCurve { title, result, moves, points, turning_points }: &ForecastCurve) -> Markup {
    let last_ply = points.last().map_or(0, |point| point.ply).max(2);
    // Every fifth move is labelled, or fewer in a game of over 160 plies.
    let labelled_moves = (0..=last_ply / 2).step_by(5 * last_ply.div_ceil(160)).skip(1);
    html! {
        text x=(LEFT) y="20" font-size="15" font-weight="600" { (printable(title)) }
        text x=(RIGHT) y=(BOTTOM + 33.0) font-weight="600" text-anchor="end" { (describe(*result)) }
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
        @for (point, san) in points.iter().zip(moves) { (tooltip(point, san, last_ply)) }
    }
}

fn describe(result: Option<Outcome>) -> &'static str {
    match result {
        Some(Outcome::WhiteWon) => "White won, 1-0",
        Some(Outcome::Drawn) => "Drawn, ½-½",
        Some(Outcome::BlackWon) => "Black won, 0-1",
        Some(Outcome::Undecided) | None => "No result",
    }
}

/// A clear strip over one ply, which gives its move and its forecast when it is pointed at.
fn tooltip(point: &CurvePoint, san: &str, last_ply: usize) -> Markup {
    let half_ply = (RIGHT - LEFT) / (last_ply - 1) as f32 / 2.0;
    let left = LEFT.max(x_of(point.ply, last_ply) - half_ply);
    let right = RIGHT.min(x_of(point.ply, last_ply) + half_ply);
    let [white, draw, black] = point.probabilities.map(|probability| (100.0 * probability).round());
    html! {
        rect x=(left) y=(TOP) width=(right - left) height=(BOTTOM - TOP) fill="transparent" {
            title { (numbered(point.ply, san)) ": White " (white) "%, draw " (draw) "%, Black " (black) "%" }
        }
    }
}

/// With the turning points in their colour.
fn draw_moves(curve: &ForecastCurve) -> Markup {
    let column_width = (RIGHT - LEFT) / MOVES_PER_LINE as f32;
    let is_turning = |ply: usize| curve.turning_points.iter().any(|point| point.ply == ply);
    html! {
        @for (index, pair) in curve.moves.chunks(2).enumerate() {
            @let x = (LEFT + column_width * (index % MOVES_PER_LINE) as f32).round();
            @let y = HEIGHT + 10.0 + LINE_HEIGHT * (index / MOVES_PER_LINE) as f32;
            text x=(x) y=(y) {
                tspan fill=(NUMBER_COLOUR) { (index + 1) "." }
                @for (ply, san) in (2 * index + 1..).zip(pair) {
                    " "
                    @if is_turning(ply) { tspan fill=(TURNING_POINT_COLOUR) font-weight="600" { (san) } } @else { (san) }
                }
            }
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
