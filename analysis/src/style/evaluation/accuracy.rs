//! P@1 and P@5 from the ranks of queries.

use super::{
    panel::Panel,
    ranking::{Method, RankedQuery},
    statistics::{Proportion, Tally, proportion},
};
use crate::report::{Group, style::AccuracyRow};

/// The queries whose players are in `group`. `groups` has the group of each of the dataset's players.
pub fn queries_of<'a, T>(
    group: Group,
    panel: &Panel<'_>,
    queries: &'a [RankedQuery<T>],
    groups: &[Group],
) -> Vec<&'a RankedQuery<T>> {
    queries
        .iter()
        .filter(|query| group == Group::All || groups[panel.players[query.subject]] == group)
        .collect()
}

/// By group, then size of query. A row that would have no query is left out.
pub fn accuracy_rows<T>(panel: &Panel<'_>, queries: &[RankedQuery<T>], groups: &[Group]) -> Vec<AccuracyRow> {
    let mut rows = Vec::new();
    for group in Group::IN_ORDER {
        for &size in &panel.query_sizes {
            let mut counted = queries_of(group, panel, queries, groups);
            counted.retain(|query| query.games == size);
            if let Some(row) = accuracy_row(panel, group, size, &counted) {
                rows.push(row);
            }
        }
    }
    rows
}

/// A player's queries must be next to each other.
fn accuracy_row<T>(
    panel: &Panel<'_>,
    group: Group,
    query_games: usize,
    queries: &[&RankedQuery<T>],
) -> Option<AccuracyRow> {
    let by_player: Vec<_> = queries.chunk_by(|a, b| a.subject == b.subject).collect();
    let p_at_1 = p_at(1, Method::Model, &by_player)?;
    let p_at_5 = p_at(5, Method::Model, &by_player)?;
    Some(AccuracyRow {
        group,
        condition: panel.condition,
        query_games,
        players: by_player.len(),
        queries: queries.len(),
        candidates: panel.players.len(),
        p_at_1: p_at_1.share,
        p_at_1_interval: p_at_1.interval,
        p_at_5: p_at_5.share,
        p_at_5_interval: p_at_5.interval,
        baseline_p_at_1: p_at(1, Method::Baseline, &by_player)?.share,
        baseline_p_at_5: p_at(5, Method::Baseline, &by_player)?.share,
    })
}

/// The share of queries whose player is among the first `top`.
fn p_at<T>(top: usize, method: Method, by_player: &[&[&RankedQuery<T>]]) -> Option<Proportion> {
    let mut tallies = Vec::new();
    for queries in by_player {
        let hits = queries.iter().filter(|query| query.rivals[method] < top).count();
        tallies.push(Tally { hits, tries: queries.len() });
    }
    proportion(&tallies)
}
