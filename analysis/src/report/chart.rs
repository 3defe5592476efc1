//! Plots as inline SVG. Their colours come from the page's style sheet.

use maud::{Markup, html};

use crate::evaluation::MapPoint;

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 250.0;
/// The edges of the area inside the axes.
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 40.0;
/// A series with at most this many points has each one marked.
const MARKED: usize = 24;

/// How an axis is spaced and labelled.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// From zero.
    Linear,
    Logarithmic,
    /// Shares, from 0% to 100%.
    Percent,
}

pub struct Series<'a> {
    pub name: &'a str,
    /// `model`, `second` or `baseline`, which decides its colour.
    pub class: &'a str,
    pub points: Vec<[f64; 2]>,
    /// For each point the low and high end of a band around it, or nothing.
    pub band: Vec<[f64; 2]>,
}

impl<'a> Series<'a> {
    pub fn new(name: &'a str, class: &'a str, points: impl IntoIterator<Item = [f64; 2]>) -> Self {
        let points = points.into_iter().filter(|point| point.iter().all(|value| value.is_finite())).collect();
        Self { name, class, points, band: Vec::new() }
    }
}

struct Axis {
    scale: Scale,
    ticks: Vec<f64>,
    /// The first and last value, and where they are drawn.
    values: [f64; 2],
    pixels: [f64; 2],
}

impl Axis {
    fn new(scale: Scale, values: impl Iterator<Item = f64>, pixels: [f64; 2]) -> Self {
        let (low, high) =
            values.fold((f64::INFINITY, 1e-6_f64), |(low, high), value| (low.min(value), high.max(value)));
        let round = (-6..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
        if scale == Scale::Logarithmic {
            let (low, high) = (low.min(high / 2.0), high);
            let is_shown = |&(at, tick): &(usize, f64)| {
                (low..=high).contains(&tick) && (high / low < 300.0 || at % 3 == 0)
            };
            let ticks = round.enumerate().filter(is_shown).map(|(_, tick)| tick).collect();
            return Self { scale, ticks, values: [low, high], pixels };
        }
        let high = if scale == Scale::Percent { 1.0 } else { high };
        let step = round.into_iter().find(|step| high / step <= 6.0).unwrap_or(high);
        let ticks: Vec<_> = (0..=(high / step - 1e-9).ceil() as u32).map(|at| f64::from(at) * step).collect();
        Self { scale, values: [0.0, ticks[ticks.len() - 1]], ticks, pixels }
    }

    fn place(&self, value: f64) -> f64 {
        let [value, low, high] = [value, self.values[0], self.values[1]]
            .map(|value| if self.scale == Scale::Logarithmic { value.ln() } else { value });
        let place = self.pixels[0]
            + (self.pixels[1] - self.pixels[0]) * ((value - low) / (high - low)).clamp(0.0, 1.0);
        (place * 10.0).round() / 10.0
    }

    fn label(&self, tick: f64) -> String {
        match self.scale {
            Scale::Percent => format!("{:.0}%", 100.0 * tick),
            _ if tick >= 10_000.0 => format!("{}k", tick / 1000.0),
            _ => (tick as f32).to_string(),
        }
    }
}

/// Lines under a title and a legend. Series without points are left out.
pub fn lines(title: &str, across: (&str, Scale), up: Scale, all: &[Series<'_>]) -> Markup {
    let series = || all.iter().filter(|series| !series.points.is_empty());
    let values = |axis: usize| series().flat_map(|series| &series.points).map(move |point| point[axis]);
    let (x, y) = (Axis::new(across.1, values(0), [LEFT, RIGHT]), Axis::new(up, values(1), [BOTTOM, TOP]));
    let path = |points: &mut dyn Iterator<Item = [f64; 2]>| {
        points
            .map(|[across, up]| format!("{},{}", x.place(across), y.place(up)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    html! {
        figure {
            figcaption { b { (title) } @for one in series() { span class={ "key " (one.class) } { (one.name) } } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(title) {
                @for &tick in &y.ticks {
                    line.grid x1=(LEFT) x2=(RIGHT) y1=(y.place(tick)) y2=(y.place(tick)) {}
                    text.end x=(LEFT - 7.0) y=(y.place(tick) + 4.0) { (y.label(tick)) }
                }
                @for &tick in &x.ticks { text x=(x.place(tick)) y=(BOTTOM + 17.0) { (x.label(tick)) } }
                text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 5.0) { (across.0) }
                @for one in series() {
                    @let edge = |end: usize| one.points.iter().zip(&one.band).map(move |(point, band)| [point[0], band[end]]);
                    g class=(one.class) {
                        @if !one.band.is_empty() { polygon points=(path(&mut edge(0).chain(edge(1).rev()))) {} }
                        polyline points=(path(&mut one.points.iter().copied())) {}
                        @for point in one.points.iter().filter(|_| one.points.len() <= MARKED && one.class != "baseline") {
                            circle cx=(x.place(point[0])) cy=(y.place(point[1])) r="3" {}
                        }
                    }
                }
            }
        }
    }
}

/// The players as dots, from blue for low ratings to orange for high ones.
pub fn map(points: &[MapPoint]) -> Markup {
    let mut ratings: Vec<_> = points.iter().filter_map(|point| point.rating).collect();
    ratings.sort_unstable_by(f32::total_cmp);
    // By rank, so that a few outliers do not take all the colour.
    let colour = |rating: f32| {
        let share = 100 * ratings.partition_point(|&other| other < rating) / ratings.len();
        format!("fill:color-mix(in oklab,var(--second) {share}%,var(--model))")
    };
    let reach = |axis: usize| points.iter().fold(1e-6_f32, |reach, point| reach.max(point.place[axis].abs()));
    let scale = (430.0 / reach(0)).min(220.0 / reach(1));
    html! {
        figure {
            figcaption {
                b { "Players on the two main axes" }
                @if let (Some(low), Some(high)) = (ratings.first(), ratings.last()) {
                    span.key.model { "rated " (low.round()) } span.key.second { "rated " (high.round()) }
                }
            }
            svg.map viewBox="-440 -230 880 460" role="img" aria-label="A map of the players" {
                @for MapPoint { player, place, rating } in points {
                    circle cx=((scale * place[0]).round()) cy=((-scale * place[1]).round()) r="3.5" style=[rating.map(colour)] {
                        title { (player) @if let Some(rating) = rating { ", " (rating.round()) } }
                    }
                }
            }
        }
    }
}
