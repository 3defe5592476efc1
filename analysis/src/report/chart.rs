//! Line charts as inline SVG. Their colours come from the page's style sheet.

use maud::{Markup, html};

use super::{plot::Point, table::Interval};

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 250.0;
// The edges of the area inside the axes.
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 18.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = HEIGHT - 40.0;
/// A series with at most this many points has a dot on each.
const MAX_DOTS: usize = 24;
/// The most steps between the ticks of a linear axis.
const MAX_STEPS: f64 = 6.0;
/// A logarithmic axis whose ends differ by this factor or more has ticks only at powers of ten.
const WIDE_RANGE: f64 = 300.0;

/// How an axis is spaced and labelled.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// From zero.
    Linear,
    Logarithmic,
    /// Shares, from 0% to 100%.
    Percent,
}

/// How a line looks.
#[derive(Clone, Copy, PartialEq)]
pub enum Stroke {
    Model,
    Second,
    Third,
    /// Dashed, and without dots.
    Baseline,
}

impl Stroke {
    fn css_class(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Second => "second",
            Self::Third => "third",
            Self::Baseline => "baseline",
        }
    }
}

/// One line of a chart.
pub struct Series<'a> {
    name: &'a str,
    stroke: Stroke,
    points: Vec<Point>,
    /// An interval around each point, or empty.
    band: Vec<Interval>,
}

impl<'a> Series<'a> {
    /// Points that are not finite are left out.
    pub fn new(name: &'a str, stroke: Stroke, points: impl IntoIterator<Item = Point>) -> Self {
        let points = points.into_iter().filter(|point| point.x.is_finite() && point.y.is_finite()).collect();
        Self { name, stroke, points, band: Vec::new() }
    }

    /// Shades an interval around each point.
    pub fn with_band(self, band: impl IntoIterator<Item = Interval>) -> Self {
        Self { band: band.into_iter().collect(), ..self }
    }

    /// Along the band's lower edge, and back along its upper one.
    fn band_outline(&self) -> Vec<Point> {
        let intervals = self.points.iter().zip(&self.band);
        let lower = intervals.clone().map(|(point, band)| Point { x: point.x, y: band.low });
        let upper = intervals.map(|(point, band)| Point { x: point.x, y: band.high });
        lower.chain(upper.rev()).collect()
    }

    fn draw(&self, x: &Axis, y: &Axis) -> Markup {
        let has_dots = self.points.len() <= MAX_DOTS && self.stroke != Stroke::Baseline;
        html! {
            g class=(self.stroke.css_class()) {
                @if !self.band.is_empty() { polygon points=(svg_points(&self.band_outline(), x, y)) {} }
                polyline points=(svg_points(&self.points, x, y)) {}
                @if has_dots {
                    @for point in &self.points { circle cx=(x.pixel(point.x)) cy=(y.pixel(point.y)) r="3" {} }
                }
            }
        }
    }
}

/// The line of perfect calibration.
pub fn diagonal() -> Series<'static> {
    Series::new("perfect", Stroke::Baseline, [Point { x: 0.0, y: 0.0 }, Point { x: 1.0, y: 1.0 }])
}

fn svg_points(points: &[Point], x: &Axis, y: &Axis) -> String {
    let pairs: Vec<_> =
        points.iter().map(|point| format!("{},{}", x.pixel(point.x), y.pixel(point.y))).collect();
    pairs.join(" ")
}

struct Axis {
    scale: Scale,
    ticks: Vec<f64>,
    low: f64,
    high: f64,
    /// Where `low` is drawn.
    low_pixel: f64,
    high_pixel: f64,
}

impl Axis {
    /// An axis that covers `values`.
    fn new(scale: Scale, values: impl Iterator<Item = f64>, low_pixel: f64, high_pixel: f64) -> Self {
        let mut low = f64::INFINITY;
        let mut high = 1e-6_f64;
        for value in values {
            low = low.min(value);
            high = high.max(value);
        }
        if scale == Scale::Logarithmic {
            let low = low.min(high / 2.0);
            return Self { scale, ticks: logarithmic_ticks(low, high), low, high, low_pixel, high_pixel };
        }
        let ticks = linear_ticks(if scale == Scale::Percent { 1.0 } else { high });
        Self { scale, low: 0.0, high: ticks[ticks.len() - 1], ticks, low_pixel, high_pixel }
    }

    /// Where a value is drawn, to a tenth of a pixel.
    fn pixel(&self, value: f64) -> f64 {
        let scaled = |value: f64| if self.scale == Scale::Logarithmic { value.ln() } else { value };
        let share = (scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low));
        let pixel = self.low_pixel + (self.high_pixel - self.low_pixel) * share.clamp(0.0, 1.0);
        (pixel * 10.0).round() / 10.0
    }

    fn label(&self, tick: f64) -> String {
        if self.scale == Scale::Percent {
            format!("{:.0}%", 100.0 * tick)
        } else if tick >= 10_000.0 {
            format!("{}k", tick / 1000.0)
        } else {
            (tick as f32).to_string()
        }
    }
}

/// 1, 2 and 5 times each power of ten, rising.
fn round_numbers() -> impl Iterator<Item = f64> {
    (-6..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)))
}

fn logarithmic_ticks(low: f64, high: f64) -> Vec<f64> {
    // Every third round number is a power of ten.
    let stride = if high / low < WIDE_RANGE { 1 } else { 3 };
    round_numbers().step_by(stride).filter(|tick| (low..=high).contains(tick)).collect()
}

/// From zero to the first tick at or above `high`.
fn linear_ticks(high: f64) -> Vec<f64> {
    let step = round_numbers().find(|step| high / step <= MAX_STEPS).unwrap_or(high);
    let steps = (high / step - 1e-9).ceil() as u32;
    (0..=steps).map(|index| f64::from(index) * step).collect()
}

/// Lines under a title and a legend.
pub struct LineChart<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub x_scale: Scale,
    pub y_scale: Scale,
    /// Those without points are left out.
    pub series: Vec<Series<'a>>,
}

impl LineChart<'_> {
    pub fn draw(&self) -> Markup {
        let shown: Vec<_> = self.series.iter().filter(|series| !series.points.is_empty()).collect();
        let points = shown.iter().flat_map(|series| &series.points);
        let x = Axis::new(self.x_scale, points.clone().map(|point| point.x), LEFT, RIGHT);
        let y = Axis::new(self.y_scale, points.map(|point| point.y), BOTTOM, TOP);
        html! {
            figure {
                figcaption {
                    b { (self.title) }
                    @for series in &shown { span class={ "key " (series.stroke.css_class()) } { (series.name) } }
                }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(self.title) {
                    @for &tick in &y.ticks {
                        line.grid x1=(LEFT) x2=(RIGHT) y1=(y.pixel(tick)) y2=(y.pixel(tick)) {}
                        text.end x=(LEFT - 7.0) y=(y.pixel(tick) + 4.0) { (y.label(tick)) }
                    }
                    @for &tick in &x.ticks { text x=(x.pixel(tick)) y=(BOTTOM + 17.0) { (x.label(tick)) } }
                    text x=((LEFT + RIGHT) / 2.0) y=(HEIGHT - 5.0) { (self.x_label) }
                    @for series in &shown { (series.draw(&x, &y)) }
                }
            }
        }
    }
}
