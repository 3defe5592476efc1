//! The page of a style model's report, which has its own prose, charts and map around the tables.

use chessprint_store::StepRecord;
use chessprint_telemetry::counted;
use maud::{Markup, html};

use super::{
    chart::{self, LineChart, Scale, Series, Stroke},
    html,
    parts::Group,
    plot::Point,
    style::{AccuracyRow, MapPoint, PoolRow, ReliabilityRow, StyleReport, page_columns, size_or_condition},
    table::{Column, Interval, Table, Unit::Plain, percent},
};

// How far from the middle of the map a dot may be drawn.
const MAP_HALF_WIDTH: f32 = 430.0;
const MAP_HALF_HEIGHT: f32 = 220.0;

/// `steps` gives the training curves.
pub fn page(report: &StyleReport, steps: &[StepRecord]) -> String {
    let note = "Accuracy here is of single games, among the players of one batch. Validation is on fixed batches of held-out \
                players, if there are any, with nothing hidden from the network.";
    let body = html! {
        (html::provenance(&report.info))
        (everyone_section(report))
        @if !report.is_quick() {
            (sizes_section(report))
            (conditions_section(report))
            (open_set_section(report))
            (vectors_section(report))
        }
        @if report.info.vectors.is_some() {
            p.note { (StyleReport::HELD_OUT_CAVEAT) }
        } @else {
            (html::training_curves(steps, note))
        }
        p.note { "A match is a lead and not proof, and it says nothing about cheating." }
    };
    html::page("Identifying players", &body)
}

fn everyone_section(report: &StyleReport) -> Markup {
    let Some(headline) = report.headline_row() else { return html! {} };
    html! {
        p.headline {
            "From " (counted(headline.query_games, "game")) ", the right one of " (counted(headline.candidates, "player"))
            " comes first " b { (percent(headline.p_at_1)) } " of the time"
            @if headline.group == Group::Unseen { ", for players who were kept out of training" } "."
        }
        p {
            "A query is a player's latest games, and each candidate is known from up to " (report.reference_games)
            " earlier ones. P@1 is how often the right player comes first, and P@5 how often among the first five, with 95% "
            "intervals. The baseline uses no model: it compares counts of the first five moves. Quote the held-out players, "
            "since the others' queries may have been trained on."
        }
        (html::table(&Table::new("everyone", &report.everyone)))
    }
}

fn sizes_section(report: &StyleReport) -> Markup {
    let rows = report.quoted_rows(&report.query_games);
    let candidates = rows.first().map_or(0, |row| row.candidates);
    let columns = page_columns(Column::new("query_games", "Query", Plain, size_or_condition));
    let table = Table::with_columns("query_games", &columns, rows.iter().copied());
    html! {
        h2 { "Fewer games, more candidates" }
        p {
            "The first plot and the tables from here on are among " (counted(candidates, "candidate"))
            " (players asked for: " (report.quoted.describe()) "). The second has the mean and standard deviation over 50 "
            "random pools of each size, in which all players are asked for."
        }
        div.pair { (query_size_chart(&rows)) (pool_size_chart(&report.pools)) }
        (html::table(&table))
        details {
            summary.note { "The pools in figures" }
            (html::table(&Table::new("pools", &report.pools)))
        }
    }
}

fn query_size_chart(rows: &[&AccuracyRow]) -> Markup {
    let model = rows.iter().map(|row| Point { x: row.query_games as f64, y: row.p_at_1 });
    let band = rows.iter().map(|row| row.p_at_1_interval);
    let baseline = rows.iter().map(|row| Point { x: row.query_games as f64, y: row.baseline_p_at_1 });
    let chart = LineChart {
        title: "P@1 by size of query",
        x_label: "games in a query",
        x_scale: Scale::Logarithmic,
        y_scale: Scale::Percent,
        series: vec![
            Series::new("model", Stroke::Model, model).with_band(band),
            Series::new("baseline", Stroke::Baseline, baseline),
        ],
    };
    chart.draw()
}

fn pool_size_chart(rows: &[PoolRow]) -> Markup {
    let model = rows.iter().map(|row| Point { x: row.candidates as f64, y: row.p_at_1 });
    let band =
        rows.iter().map(|row| Interval { low: row.p_at_1 - row.deviation, high: row.p_at_1 + row.deviation });
    let baseline = rows.iter().map(|row| Point { x: row.candidates as f64, y: row.baseline_p_at_1 });
    let chart = LineChart {
        title: "P@1 by size of pool",
        x_label: "candidates",
        x_scale: Scale::Logarithmic,
        y_scale: Scale::Percent,
        series: vec![
            Series::new("model", Stroke::Model, model).with_band(band),
            Series::new("baseline", Stroke::Baseline, baseline),
        ],
    };
    chart.draw()
}

fn conditions_section(report: &StyleReport) -> Markup {
    let columns =
        page_columns(Column::new("condition", "Condition", Plain, |row| row.condition.describe().into()));
    let table = Table::with_columns("conditions", &columns, report.quoted_rows(&report.conditions));
    html! {
        h2 { "What the model relies on" }
        p { "Each change is made to queries and references alike, with no retraining." }
        (html::table(&table))
    }
}

fn open_set_section(report: &StyleReport) -> Markup {
    html! {
        h2 { "When the player may be a stranger" }
        p {
            "The equal error rate (EER) is for “is this the same person?”. For the rest each query is asked twice, with its player "
            "among the candidates and without, and the answer is “nobody” when that is likelier than any one player. "
            "The chance beforehand that the player is there is taken to be " (report.prior) "."
            @if let Some(error) = report.calibration_error {
                " On average, a probability is " (format!("{:.1}", 100.0 * error)) " points from the share of such answers that are right."
            }
        }
        div.pair {
            (html::table(&Table::new("open_set", &report.open_set)))
            @if report.info.vectors.is_some() {
                p.note { "Vectors alone give no probabilities." }
            } @else if report.reliability.is_empty() {
                p.note { "This model gives no probabilities: fewer than ten players were there to calibrate it on." }
            } @else {
                (reliability_chart(&report.reliability))
            }
        }
    }
}

fn reliability_chart(rows: &[ReliabilityRow]) -> Markup {
    let bins = rows.iter().map(|row| Point { x: row.probability, y: row.right });
    let chart = LineChart {
        title: "How often it is right",
        x_label: "probability given to the likeliest player",
        x_scale: Scale::Percent,
        y_scale: Scale::Percent,
        series: vec![Series::new("model", Stroke::Model, bins), chart::diagonal()],
    };
    chart.draw()
}

fn vectors_section(report: &StyleReport) -> Markup {
    html! {
        h2 { "What the vectors hold" }
        @if let Some(probes) = &report.probes {
            p {
                "Predicting a player's rating from the network's part of their vector, among " (counted(probes.players, "player"))
                ", is off by " b { (probes.linear_error.round()) } " points with a linear probe and " b { (probes.mlp_error.round()) }
                " with a two-layer MLP. Always answering the mean is off by " b { (probes.mean_error.round()) }
                ". These are root mean squares, on players whom the probes were not fitted to."
            }
        }
        (player_map(&report.map))
    }
}

/// The players as dots, from blue for low ratings to orange for high ones.
fn player_map(points: &[MapPoint]) -> Markup {
    let mut ratings: Vec<_> = points.iter().filter_map(|point| point.rating).collect();
    ratings.sort_unstable_by(f32::total_cmp);
    let scale = map_scale(points);
    html! {
        figure {
            figcaption { b { "Players on the two main axes" } }
            svg.map viewBox="-440 -230 880 460" role="img" aria-label="A map of the players" {
                @for MapPoint { player, coordinates: [x, y], rating } in points {
                    @let fill = rating.map(|rating| rating_fill(rating, &ratings));
                    circle cx=((scale * x).round()) cy=((-scale * y).round()) r="3.5" style=[fill] {
                        title { (player) @if let Some(rating) = rating { ", " (rating.round()) } }
                    }
                }
            }
            @if !ratings.is_empty() { (rating_scale(&ratings)) }
        }
    }
}

/// The colours as a bar, over the lowest rating, the quartiles and the highest.
fn rating_scale(sorted_ratings: &[f32]) -> Markup {
    let last = sorted_ratings.len() - 1;
    html! {
        div.scale {
            p { "Rating" }
            div {}
            p { @for quarter in 0..=4 { span { (sorted_ratings[last * quarter / 4].round()) } } }
        }
    }
}

/// The most pixels to a unit at which every dot fits.
fn map_scale(points: &[MapPoint]) -> f32 {
    let mut widest = 1e-6_f32;
    let mut highest = 1e-6_f32;
    for MapPoint { coordinates: [x, y], .. } in points {
        widest = widest.max(x.abs());
        highest = highest.max(y.abs());
    }
    (MAP_HALF_WIDTH / widest).min(MAP_HALF_HEIGHT / highest)
}

/// The colour goes by rank, so that a few outliers do not take all of its range.
fn rating_fill(rating: f32, sorted_ratings: &[f32]) -> String {
    let percentile = 100 * sorted_ratings.partition_point(|&other| other < rating) / sorted_ratings.len();
    format!("fill:color-mix(in oklab,var(--second) {percentile}%,var(--model))")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_stays_text() {
        let mut report = StyleReport::default();
        report.info.sources.push("<script>&".into());
        report.map.push(MapPoint {
            player: "</title><script>".into(),
            coordinates: [0.0; 2],
            rating: Some(1500.0),
        });
        let page = page(&report, &[]);
        assert!(page.contains("&lt;script&gt;&amp;"));
        assert!(page.contains("&lt;/title&gt;"));
        assert!(!page.contains("<script>"));
        assert!(!page.contains("NaN"));
    }

    #[test]
    fn the_scale_is_labelled_where_the_colours_put_each_quarter_of_the_players() {
        let ratings = [900.0, 1400.0, 1450.0, 1480.0, 1500.0, 1510.0, 1600.0, 1700.0, 2900.0];
        let labels = "<span>900</span><span>1450</span><span>1500</span><span>1600</span><span>2900</span>";
        assert!(rating_scale(&ratings).into_string().contains(labels));
    }

    #[test]
    fn characters_that_a_page_may_not_hold_are_escaped() {
        let mut report = StyleReport::default();
        report.info.sources.push("a\u{1b}[2J.pgn".into());
        report.map.push(MapPoint { player: "x\u{ffff}\0".into(), coordinates: [0.0; 2], rating: None });
        let page = page(&report, &[]);
        assert!(page.contains(r"a\u{1b}[2J.pgn"));
        assert!(page.contains(r"x\u{ffff}\u{0}"));
    }
}
