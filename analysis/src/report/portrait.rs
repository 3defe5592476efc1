//! The part of `mimic`'s report that is about the player, and not about the model.

use chessprint_games::{PackedMove, Side};
use chessprint_telemetry::counted;
use maud::{Markup, html};
use shakmaty::Chess;

use super::{
    board::diagram,
    chart::{LineChart, Scale, Series, Stroke},
    plot::Point,
};

/// One person, from their latest games.
pub struct Portrait {
    pub(crate) names: Vec<String>,
    /// 0 if unknown.
    pub(crate) rating: u16,
    pub(crate) all_games: usize,
    /// Of the games that the rest is from.
    pub(crate) record: Record,
    pub(crate) openings: [Openings; 2],
    pub(crate) clock: Option<ClockUse>,
    pub(crate) departures: Vec<Departure>,
}

/// How some games went for them. A game without a result is in none of the last three.
pub(crate) struct Record {
    pub games: usize,
    pub wins: usize,
    pub draws: usize,
    pub losses: usize,
}

/// Moves from the start, and the games that began with them.
pub(crate) struct Line {
    pub sans: Vec<String>,
    pub position: Chess,
    pub last_move: Option<PackedMove>,
    pub record: Record,
}

/// With one colour.
pub(crate) struct Openings {
    pub side: Side,
    pub record: Record,
    /// Each ends with their own first move.
    pub first_moves: Vec<Line>,
    pub main_lines: Vec<Line>,
}

/// At one time control.
pub(crate) struct ClockUse {
    pub base: u32,
    pub increment: u32,
    pub games: usize,
    pub own: TimeHabits,
    pub opponents: TimeHabits,
}

#[derive(Default)]
pub(crate) struct TimeHabits {
    pub mean_seconds: f64,
    /// Of moves that took a second or less.
    pub quick_share: f64,
    /// Of games in which under a tenth of the time was left.
    pub trouble_share: f64,
    pub seconds_by_move: Vec<Point>,
    pub clock_by_move: Vec<Point>,
}

/// A move that they make far more often than others would.
pub(crate) struct Departure {
    pub side: Side,
    /// It ends with that move.
    pub line: Line,
    /// How often they had the position before it.
    pub visits: usize,
    pub others_share: f32,
    /// The move that others like best, if that is another.
    pub favourite: Option<String>,
    pub favourite_share: f32,
}

fn whole_percent(share: f64) -> String {
    if 0.0 < share && share < 0.01 { "under 1%".into() } else { format!("{:.0}%", 100.0 * share) }
}

impl Record {
    /// The share of the points.
    fn score(&self) -> String {
        match self.wins + self.draws + self.losses {
            0 => "–".into(),
            decided => whole_percent((self.wins as f64 + self.draws as f64 / 2.0) / decided as f64),
        }
    }

    fn results(&self) -> String {
        format!("+{} ={} −{}", self.wins, self.draws, self.losses)
    }
}

impl Line {
    fn text(&self) -> String {
        crate::notation::line_text(&self.sans)
    }
}

impl Portrait {
    pub(super) fn title(&self) -> &str {
        &self.names[0]
    }

    pub(super) fn sections(&self) -> Markup {
        let record = &self.record;
        html! {
            p.headline {
                @if self.names.len() > 1 { "Also " (self.names[1..].join(" and ")) ". " }
                @if self.rating > 0 { "Rated " (self.rating) ". " }
                "Scores " (record.score()) " (" (record.results()) ") in "
                @if record.games < self.all_games { "the latest " (record.games) " of " }
                (counted(self.all_games, "game")) "."
            }
            @for openings in self.openings.iter().filter(|openings| openings.record.games > 0) { (openings.section()) }
            @if let Some(clock) = &self.clock { (clock.section(self.title())) }
            @if !self.departures.is_empty() {
                h2 { "Where " (self.title()) " differs" }
                p { "Their usual move in a position, where the base network expects another from players of their rating. These are the places to prepare for." }
                div.boards { @for departure in &self.departures { (departure.card()) } }
            }
        }
    }
}

impl Openings {
    fn section(&self) -> Markup {
        let share = |line: &Line| whole_percent(line.record.games as f64 / self.record.games as f64);
        html! {
            h2 { "With " (if self.side == Side::White { "White" } else { "Black" }) }
            p { (counted(self.record.games, "game")) ", scoring " (self.record.score()) "." }
            table {
                tr { th { "First move" } th { "Games" } th { "Share" } th.bar {} th { "Results" } th { "Score" } }
                @for line in &self.first_moves {
                    tr {
                        td { (line.text()) }
                        td { (line.record.games) }
                        td { (share(line)) }
                        td.bar { div style={ "width:" (100 * line.record.games / self.record.games) "%" } {} }
                        td { (line.record.results()) }
                        td { (line.record.score()) }
                    }
                }
            }
            div.boards {
                @for line in &self.main_lines {
                    figure {
                        (diagram(&line.position, line.last_move, self.side))
                        b { (line.text()) }
                        p.note { (counted(line.record.games, "game")) ", scoring " (line.record.score()) " (" (line.record.results()) ")" }
                    }
                }
            }
        }
    }
}

impl ClockUse {
    fn section(&self, name: &str) -> Markup {
        let chart = |title, points: fn(&TimeHabits) -> &Vec<Point>| {
            let series = vec![
                Series::new(name, Stroke::Model, points(&self.own).clone()),
                Series::new("opponents", Stroke::Baseline, points(&self.opponents).clone()),
            ];
            LineChart { title, x_label: "move", x_scale: Scale::Linear, y_scale: Scale::Linear, series }
                .draw()
        };
        html! {
            h2 { "On the clock" }
            p { "In " (counted(self.games, "game")) " at " (f64::from(self.base) / 60.0) "+" (self.increment) ", their commonest time control." }
            table {
                tr { th {} th { "Seconds a move" } th { "Moves in a second or less" } th { "Games with under a tenth of the clock left" } }
                @for (who, habits) in [(name, &self.own), ("Opponents", &self.opponents)] {
                    tr {
                        td { (who) }
                        td { (format!("{:.1}", habits.mean_seconds)) }
                        td { (whole_percent(habits.quick_share)) }
                        td { (whole_percent(habits.trouble_share)) }
                    }
                }
            }
            div.pair {
                (chart("Seconds a move", |habits| &habits.seconds_by_move))
                (chart("Seconds left", |habits| &habits.clock_by_move))
            }
        }
    }
}

impl Departure {
    fn card(&self) -> Markup {
        let line = &self.line;
        let played = line.sans.last().map_or("", String::as_str);
        html! {
            figure {
                (diagram(&line.position, line.last_move, self.side))
                b { (line.text()) }
                p.note {
                    (played) " in " (line.record.games) " of " (counted(self.visits, "game")) ", scoring " (line.record.score())
                    ". The base gives it " (whole_percent(self.others_share.into()))
                    @if let Some(favourite) = &self.favourite { ", and " (favourite) " " (whole_percent(self.favourite_share.into())) }
                    "."
                }
            }
        }
    }
}
