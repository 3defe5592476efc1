//! The second stage: from every census, the players who meet the criteria.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use chessprint_config::Select;
use chessprint_games::{Date, Month};
use chessprint_store::file;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::{
    census::{Census, CensusRow, GameStats, SECTIONS},
    funnel::{Funnel, RemovalReason},
    name_policy::{NamePolicy, PlayerKey},
    stage_file::{StageReader, StageWriter},
};

/// The census also counts duplicates and illegal games. So extraction goes on until a player has a margin over the
/// games that are needed: that number divided by this...
const MARGIN_DIVISOR: u64 = 10;
/// ...and this many more.
const MARGIN_GAMES: u64 = 10;

/// One record of the saved selection.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct SelectedPlayer {
    player: PlayerKey,
    /// No later game of theirs is needed.
    last_month: Month,
    padding: u32,
}

/// Who was selected, and why the others were not.
pub struct Selection {
    pub funnel: Funnel,
    /// Equal for selections that need the same games.
    pub version: String,
    last_months: HashMap<PlayerKey, Month>,
}

impl Selection {
    /// Selects, and saves the result at `path`.
    #[tracing::instrument(name = "select", level = "debug", skip_all)]
    pub fn create(censuses: &[Census], select: &Select, names: &NamePolicy, path: &Path) -> Result<()> {
        let sections = (0..SECTIONS)
            .into_par_iter()
            .map(|section| select_in_section(censuses, section, select, names))
            .collect::<Result<Vec<_>>>()?;
        let mut players = Vec::new();
        let mut funnel = Funnel::default();
        let mut excluded = HashSet::default();
        for section in sections {
            excluded.extend(section.excluded);
            players.extend(section.players);
            funnel.add(&section.funnel);
        }
        names.warn_of_unmatched_lines(|player| excluded.contains(&player));
        players.sort_unstable_by_key(|selected| selected.player);

        let mut file = StageWriter::create(path)?;
        file.write_section(&players)?;
        file.write_json(&funnel)?;
        file.commit()
    }

    pub fn load(path: &Path) -> Result<Self> {
        let mut file = StageReader::open(path, 0)?;
        let mut players = Vec::<SelectedPlayer>::new();
        file.read_section(&mut players)?;
        Ok(Self {
            funnel: file.read_json()?,
            version: file::checksum(bytemuck::cast_slice(&players)),
            last_months: players.iter().map(|selected| (selected.player, selected.last_month)).collect(),
        })
    }

    /// Whether any of this player's later games may have been left unextracted.
    pub fn stops_early(&self, player: PlayerKey) -> bool {
        !self.wants(player, Month::LAST)
    }

    /// Whether this player's games of this month are needed.
    pub fn wants(&self, player: PlayerKey, month: Month) -> bool {
        self.last_months.get(&player).is_some_and(|&last_month| month <= last_month)
    }
}

/// The selection among the players of one census section.
struct SectionSelection {
    players: Vec<SelectedPlayer>,
    /// Those whom the exclusion list names.
    excluded: Vec<PlayerKey>,
    funnel: Funnel,
}

/// One player's census rows, summed.
#[derive(Clone, Copy, Zeroable)]
struct PlayerTotals {
    /// Over the games that pass the filters.
    filtered: GameStats,
    /// Also over other speeds: the thesis's rules on dates, unlike its others, are not limited to blitz.
    at_any_speed: GameStats,
    is_bot: bool,
}

fn select_in_section(
    censuses: &[Census],
    section: usize,
    select: &Select,
    names: &NamePolicy,
) -> Result<SectionSelection> {
    let totals = sum_by_player(censuses, section, select)?;
    let mut funnel = Funnel::new(totals.len() as u64);
    let excluded = totals.keys().copied().filter(|&player| names.excludes(player)).collect();
    let mut selected = HashMap::default();
    for (player, totals) in totals {
        if let Some(reason) = removal_reason(&totals, select, names.allows(player)) {
            funnel.remove(reason, 1);
        } else {
            selected.insert(player, GamesByMonth::new());
        }
    }
    // Where no months are counted, every month is needed.
    if select.stop_early && select.max_games > 0 && !selected.is_empty() {
        count_games_by_month(&mut selected, censuses, section, select)?;
    }
    let players = selected
        .iter()
        .map(|(&player, games)| SelectedPlayer { player, last_month: last_month(games, select), padding: 0 })
        .collect();
    Ok(SectionSelection { players, excluded, funnel })
}

fn sum_by_player(
    censuses: &[Census],
    section: usize,
    select: &Select,
) -> Result<HashMap<PlayerKey, PlayerTotals>> {
    let mut players = HashMap::default();
    let mut rows = Vec::new();
    for census in censuses {
        census.read_section(section, &mut rows)?;
        for CensusRow { group, stats } in &rows {
            let totals = players.entry(group.player).or_insert_with(PlayerTotals::zeroed);
            totals.is_bot |= group.kind.is_bot();
            if select.overlaps(stats.first_date, stats.last_date) && group.kind.passes_ignoring_speed(select)
            {
                totals.at_any_speed.add(stats);
                if group.kind.passes(select) {
                    totals.filtered.add(stats);
                }
            }
        }
    }
    Ok(players)
}

/// The first rule that the player fails.
fn removal_reason(totals: &PlayerTotals, select: &Select, is_name_allowed: bool) -> Option<RemovalReason> {
    let stats = &totals.filtered;
    let GameStats { first_date, last_date, .. } = totals.at_any_speed;
    let first_game_before = select.first_game_before.0;
    let last_game_after = select.last_game_after.0;
    if totals.is_bot && !select.bots {
        Some(RemovalReason::Bot)
    } else if !is_name_allowed {
        Some(RemovalReason::Name)
    } else if stats.games == 0 {
        Some(RemovalReason::NoGames)
    } else if stats.games < select.min_games {
        Some(RemovalReason::TooFewGames)
    } else if !is_between(stats.rating_deviation(), f64::NEG_INFINITY, select.rating_deviation_below) {
        Some(RemovalReason::RatingDeviation)
    } else if !is_between(stats.mean_rating(), select.rating_above, select.rating_below) {
        Some(RemovalReason::Rating)
    } else if !is_between(stats.white_share(), select.white_share_above, select.white_share_below) {
        Some(RemovalReason::WhiteShare)
    } else if !is_between(stats.lost_share(), select.lost_share_above, select.lost_share_below) {
        Some(RemovalReason::LostShare)
    } else if first_game_before.is_some_and(|bound| first_date == Date::UNKNOWN || first_date >= bound) {
        Some(RemovalReason::FirstGame)
    } else if last_game_after.is_some_and(|bound| last_date <= bound.latest()) {
        Some(RemovalReason::LastGame)
    } else {
        None
    }
}

/// Strictly between. An infinite bound is met by anything, even NaN.
fn is_between(value: f64, low: f64, high: f64) -> bool {
    (low.is_infinite() || value > low) && (high.is_infinite() || value < high)
}

type GamesByMonth = BTreeMap<Month, u64>;

/// Fills in how many games each of `players` has in each month. Sources may overlap, so a month counts only the
/// games of the source that has the most.
fn count_games_by_month(
    players: &mut HashMap<PlayerKey, GamesByMonth>,
    censuses: &[Census],
    section: usize,
    select: &Select,
) -> Result<()> {
    let mut rows = Vec::new();
    for census in censuses {
        census.read_section(section, &mut rows)?;
        let mut in_source = HashMap::<(PlayerKey, Month), u64>::default();
        for CensusRow { group, stats } in &rows {
            if players.contains_key(&group.player)
                && group.kind.passes(select)
                && select.overlaps(stats.first_date, stats.first_date)
            {
                *in_source.entry((group.player, group.month)).or_default() += u64::from(stats.games);
            }
        }
        for ((player, month), games) in in_source {
            let most_games = players.entry(player).or_default().entry(month).or_default();
            *most_games = games.max(*most_games);
        }
    }
    Ok(())
}

/// The month by the end of which a player has all the games that will be kept, and the margin.
fn last_month(games_by_month: &GamesByMonth, select: &Select) -> Month {
    let needed = u64::from(select.max_games.max(select.min_games));
    let enough = needed + needed / MARGIN_DIVISOR + MARGIN_GAMES;
    let mut games_so_far = 0;
    for (&month, games) in games_by_month {
        games_so_far += games;
        if games_so_far >= enough {
            return month;
        }
    }
    Month::LAST
}
