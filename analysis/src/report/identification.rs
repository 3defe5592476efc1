//! The report on a style model.

use chessprint_store::StepRecord;
use chessprint_telemetry::counted;
use maud::{Markup, html};

use super::{
    chart::{self, Scale, Series},
    page, provenance, training,
};
use crate::{
    evaluation::{Evaluation, Figure, Group},
    findings::percent,
};

/// The page for an evaluation of the run with these steps.
pub fn identification(evaluation: &Evaluation, steps: &[StepRecord]) -> String {
    let note = "Accuracy here is of single games, among the players of one batch. Validation is on fixed batches of held-out \
                players, if there are any, with nothing hidden from the network.";
    let body = html! {
        (provenance(evaluation.step, &evaluation.sources, &evaluation.fingerprint))
        (everyone(evaluation))
        (sizes(evaluation))
        (conditions(evaluation))
        (open_set(evaluation))
        (vectors(evaluation))
        (training(steps, note))
        p.note { "A match is a lead and not proof, and it says nothing about cheating." }
    };
    page("Identifying players", &body)
}

fn with_interval(share: f64, [low, high]: [f64; 2]) -> Markup {
    html! { (percent(share)) " " small { (format!("{:.0}–{:.0}", 100.0 * low, 100.0 * high)) } }
}

/// A table with a row for each figure, which `label` names.
fn table<'a>(
    heading: &str,
    figures: impl Iterator<Item = &'a Figure>,
    label: impl Fn(&Figure) -> String,
) -> Markup {
    html! {
        table {
            tr { th { (heading) } th { "Queries" } th { "P@1" } th.bar {} th { "P@5" } th { "Baseline P@1" } th { "Baseline P@5" } }
            @for figure in figures {
                tr {
                    td { (label(figure)) }
                    td { (figure.queries) }
                    td { (with_interval(figure.p_at_1, figure.p_at_1_interval)) }
                    td.bar { div style={ "width:" (percent(figure.p_at_1)) } {} }
                    td { (with_interval(figure.p_at_5, figure.p_at_5_interval)) }
                    td { (percent(figure.baseline_p_at_1)) }
                    td { (percent(figure.baseline_p_at_5)) }
                }
            }
        }
    }
}

fn everyone(evaluation: &Evaluation) -> Markup {
    let Some(first) = evaluation.everyone.first() else { return html! {} };
    html! {
        p.headline {
            "From " (counted(first.query_games, "game")) ", the right one of " (counted(first.candidates, "player"))
            " comes first " b { (percent(first.p_at_1)) } " of the time"
            @if first.group == Group::Unseen { ", for players who were kept out of training" } "."
        }
        p {
            "A query is a player's latest games, and each candidate is known from up to " (evaluation.reference_games)
            " earlier ones. P@1 is how often the right player comes first, and P@5 how often among the first five, with 95% "
            "intervals. The baseline uses no model: it compares counts of the first five moves. Quote the held-out players, "
            "since the others' queries may have been trained on."
        }
        (table("Players", evaluation.everyone.iter(), |figure| figure.group.describe().into()))
    }
}

fn sizes(evaluation: &Evaluation) -> Markup {
    let figures = || evaluation.query_games.iter().filter(|figure| figure.group == evaluation.quoted);
    let by_games =
        |value: fn(&Figure) -> f64| figures().map(move |figure| [figure.query_games as f64, value(figure)]);
    let pools = || evaluation.pools.iter().map(|pool| (pool.candidates as f64, pool));
    let of_games = [
        Series {
            band: figures().map(|figure| figure.p_at_1_interval).collect(),
            ..Series::new("model", "model", by_games(|figure| figure.p_at_1))
        },
        Series::new("baseline", "baseline", by_games(|figure| figure.baseline_p_at_1)),
    ];
    let of_pools = [
        Series {
            band: pools()
                .map(|(_, pool)| [pool.p_at_1 - pool.deviation, pool.p_at_1 + pool.deviation])
                .collect(),
            ..Series::new("model", "model", pools().map(|(size, pool)| [size, pool.p_at_1]))
        },
        Series::new("baseline", "baseline", pools().map(|(size, pool)| [size, pool.baseline_p_at_1])),
    ];
    html! {
        h2 { "Fewer games, more candidates" }
        p {
            "The first plot and the tables from here on are among " (counted(figures().next().map_or(0, |figure| figure.candidates), "candidate"))
            " (players asked for: " (evaluation.quoted.describe()) "). The second has the mean and standard deviation over 50 "
            "random pools of each size, in which all players are asked for."
        }
        div.pair {
            (chart::lines("P@1 by size of query", ("games in a query", Scale::Logarithmic), Scale::Percent, &of_games))
            (chart::lines("P@1 by size of pool", ("candidates", Scale::Logarithmic), Scale::Percent, &of_pools))
        }
        (table("Query", figures(), |figure| counted(figure.query_games, "game")))
        details {
            summary.note { "The pools in figures" }
            table {
                tr { th { "Candidates" } th { "Draws" } th { "P@1" } th { "Deviation" } th { "Baseline P@1" } }
                @for pool in &evaluation.pools {
                    tr {
                        td { (pool.candidates) } td { (pool.draws) }
                        @for share in [pool.p_at_1, pool.deviation, pool.baseline_p_at_1] { td { (percent(share)) } }
                    }
                }
            }
        }
    }
}

fn conditions(evaluation: &Evaluation) -> Markup {
    let figures = evaluation.conditions.iter().filter(|figure| figure.group == evaluation.quoted);
    html! {
        h2 { "What the model relies on" }
        p { "Each change is made to queries and references alike, with no retraining." }
        (table("Condition", figures, |figure| figure.condition.describe().into()))
    }
}

fn open_set(evaluation: &Evaluation) -> Markup {
    let bins = evaluation.reliability.iter().map(|bin| [bin.probability, bin.right]);
    let curves =
        [Series::new("model", "model", bins), Series::new("perfect", "baseline", [[0.0; 2], [1.0; 2]])];
    html! {
        h2 { "When the player may be a stranger" }
        p {
            "The equal error rate (EER) is for “is this the same person?”. For the rest each query is asked twice, with its player "
            "among the candidates and without, and the answer is “nobody” when that is likelier than any one player. "
            "The chance beforehand that the player is there is taken to be " (evaluation.prior) "."
        }
        div.pair {
            table {
                tr {
                    @for heading in ["Games", "EER", "Baseline EER", "Named rightly", "Named wrongly", "Strangers refused"] { th { (heading) } }
                }
                @for row in &evaluation.open_set {
                    tr {
                        td { (row.query_games) } td { (percent(row.equal_error_rate)) } td { (percent(row.baseline_equal_error_rate)) }
                        @for share in [row.named_rightly, row.named_wrongly, row.strangers_refused] {
                            td { (share.map_or("–".into(), percent)) }
                        }
                    }
                }
            }
            @if evaluation.reliability.is_empty() {
                p.note { "This model gives no probabilities: fewer than ten players were there to calibrate it on." }
            } @else {
                (chart::lines("How often it is right", ("probability given to the likeliest player", Scale::Percent), Scale::Percent, &curves))
            }
        }
    }
}

fn vectors(evaluation: &Evaluation) -> Markup {
    html! {
        h2 { "What the vectors hold" }
        @if let Some(probes) = &evaluation.probes {
            p {
                "Predicting a player's rating from the network's part of their vector, among " (counted(probes.players, "player"))
                ", is off by " b { (probes.linear_error.round()) } " points with a linear probe and " b { (probes.mlp_error.round()) }
                " with a two-layer MLP. Always answering the mean is off by " b { (probes.mean_error.round()) }
                ". These are root mean squares, on players whom the probes were not fitted to."
            }
        }
        (chart::map(&evaluation.map))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evaluation::MapPoint;

    #[test]
    fn a_users_text_stays_text() {
        let map = vec![MapPoint { player: "</title><script>".into(), place: [0.0; 2], rating: Some(1500.0) }];
        let page = identification(
            &Evaluation { sources: vec!["<script>&".into()], map, ..Evaluation::default() },
            &[],
        );
        assert!(
            page.contains("&lt;script&gt;&amp;")
                && page.contains("&lt;/title&gt;")
                && !page.contains("<script>")
        );
        assert!(!page.contains("NaN"));
    }
}
