//! A confusion matrix, as a grid that is darker where more of a row's games fall.

use maud::{Markup, html};

use super::table::percent;

/// A cell with all of its row's games has this much of the ink, in percent, so that its text stays legible.
const DARKEST: f64 = 60.0;

/// How many games of each true class were given each class.
pub struct ConfusionMatrix {
    pub title: String,
    /// By the true class. The columns have the same classes, in the same order.
    pub rows: Vec<MatrixRow>,
}

/// The games of one true class.
pub struct MatrixRow {
    pub class: &'static str,
    pub counts: Vec<usize>,
}

impl ConfusionMatrix {
    pub fn draw(&self) -> Markup {
        html! {
            figure {
                figcaption { b { (self.title) } }
                table.matrix {
                    tr { th {} th colspan=(self.rows.len()) { "Forecast" } }
                    tr { th { "Result" } @for row in &self.rows { th scope="col" { (row.class) } } }
                    @for row in &self.rows { (row.draw()) }
                }
            }
        }
    }
}

impl MatrixRow {
    fn draw(&self) -> Markup {
        let games = self.counts.iter().sum::<usize>().max(1);
        html! {
            tr {
                th scope="row" { (self.class) }
                @for &count in &self.counts {
                    @let share = count as f64 / games as f64;
                    td style={ "--ink-share:" ((DARKEST * share).round()) "%" } { (percent(share)) br; small { (count) } }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(counts: &[usize]) -> String {
        MatrixRow { class: "draw", counts: counts.into() }.draw().into_string()
    }

    #[test]
    fn a_cell_has_its_share_of_the_row_and_is_shaded_by_it() {
        assert!(drawn(&[3, 1, 0]).contains(r#"<td style="--ink-share:45%">75.0%<br><small>3</small></td>"#));
    }

    #[test]
    fn a_result_that_no_game_had_is_blank() {
        assert_eq!(drawn(&[0, 0, 0]).matches(r#""--ink-share:0%">0.0%"#).count(), 3);
    }
}
