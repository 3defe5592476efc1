//! The second stage: from every census, the players who meet the criteria.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use chessprint_config::Select;
use chessprint_games::{Date, Month};
use chessprint_store::file;
use foldhash::HashMap;
use rayon::prelude::*;

use crate::{
    census::{Census, Row, SECTIONS, Sums},
    funnel::{Funnel, Removal},
    roster::{PlayerKey, Roster},
    stage_file::{StageReader, StageWriter},
};

/// A selected player.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Chosen {
    player: PlayerKey,
    /// No later game of theirs is needed.
    through: Month,
    padding: u32,
}

/// Who was selected, and why the others were not.
pub struct Selection {
    pub funnel: Funnel,
    /// Equal for selections that need the same games.
    pub version: String,
    through: HashMap<PlayerKey, Month>,
}

/// One player's rows, summed.
#[derive(Clone, Copy, Zeroable)]
struct Totals {
    /// Over the games that count.
    counted: Sums,
    /// Also over other speeds: the thesis's rules on dates, unlike its others, do not name blitz.
    at_any_speed: Sums,
    is_bot: bool,
}

impl Selection {
    /// Selects, and saves the result at `path`.
    #[tracing::instrument(name = "select", level = "debug", skip_all)]
    pub fn make(censuses: &[Census], select: &Select, roster: &Roster, path: &Path) -> Result<()> {
        let sections = (0..SECTIONS).into_par_iter().map(|section| choose(censuses, section, select, roster));
        let (mut chosen, mut funnel) = (Vec::new(), Funnel::default());
        for (more, their_funnel) in sections.collect::<Result<Vec<_>>>()? {
            chosen.extend(more);
            funnel.absorb(&their_funnel);
        }
        chosen.sort_unstable_by_key(|chosen| chosen.player);
        let mut file = StageWriter::create(path)?;
        file.section(&chosen)?;
        file.json(&funnel)?;
        file.commit()
    }

    pub fn load(path: &Path) -> Result<Self> {
        let (mut file, mut chosen) = (StageReader::open(path, 0)?, Vec::<Chosen>::new());
        file.section(&mut chosen)?;
        Ok(Self {
            funnel: file.json()?,
            version: file::checksum(bytemuck::cast_slice(&chosen)),
            through: chosen.iter().map(|chosen| (chosen.player, chosen.through)).collect(),
        })
    }

    /// Whether any of this player's later games may have been left unextracted.
    pub fn stops_early(&self, player: PlayerKey) -> bool {
        !self.wants(player, Month::LAST)
    }

    /// Whether this player's games of this month are needed.
    pub fn wants(&self, player: PlayerKey, month: Month) -> bool {
        self.through.get(&player).is_some_and(|&through| month <= through)
    }
}

fn choose(
    censuses: &[Census],
    section: usize,
    select: &Select,
    roster: &Roster,
) -> Result<(Vec<Chosen>, Funnel)> {
    let (mut rows, mut players) = (Vec::new(), HashMap::<PlayerKey, Totals>::default());
    for census in censuses {
        census.read(section, &mut rows)?;
        for Row { group, sums } in &rows {
            let totals = players.entry(group.player).or_insert_with(Totals::zeroed);
            totals.is_bot |= group.kind.is_bot();
            if select.overlaps(sums.first, sums.last) && group.kind.counts_at_some_speed(select) {
                totals.at_any_speed.add(sums);
                if group.kind.counts(select) {
                    totals.counted.add(sums);
                }
            }
        }
    }
    let mut funnel = Funnel::default();
    funnel.seen = players.len() as u64;
    let mut selected = Vec::new();
    for (player, totals) in players {
        match removal(&totals, select, roster.admits(player)) {
            Some(rule) => funnel.remove(rule, 1),
            None => selected.push(player),
        }
    }
    Ok((last_months(&selected, censuses, section, select)?, funnel))
}

/// The first rule that the player fails.
fn removal(totals: &Totals, select: &Select, is_admitted: bool) -> Option<Removal> {
    // An infinite bound asks nothing, not even that there be a value.
    let between = |value: f64, low: f64, high: f64| {
        (low.is_infinite() || value > low) && (high.is_infinite() || value < high)
    };
    let (sums, Sums { first, last, .. }) = (&totals.counted, totals.at_any_speed);
    let rules = [
        (Removal::Bot, select.bots || !totals.is_bot),
        (Removal::Name, is_admitted),
        (Removal::NoGames, sums.games > 0),
        (Removal::TooFewGames, sums.games >= select.min_games),
        (
            Removal::RatingDeviation,
            between(sums.rating_deviation(), f64::NEG_INFINITY, select.rating_deviation_below),
        ),
        (Removal::Rating, between(sums.mean_rating(), select.rating_above, select.rating_below)),
        (
            Removal::WhiteShare,
            between(sums.white_share(), select.white_share_above, select.white_share_below),
        ),
        (Removal::LostShare, between(sums.lost_share(), select.lost_share_above, select.lost_share_below)),
        (
            Removal::FirstGame,
            select.first_game_before.0.is_none_or(|bound| first != Date::UNKNOWN && first < bound),
        ),
        (Removal::LastGame, select.last_game_after.0.is_none_or(|bound| last > bound.latest())),
    ];
    rules.into_iter().find(|(_, holds)| !holds).map(|(rule, _)| rule)
}

/// For each player, a month by the end of which they surely have all the games that are kept.
///
/// The census counts duplicates and illegal games. So a month counts only as much as its fullest
/// source, since sources may overlap, and a tenth more games than needed must have been seen.
fn last_months(
    selected: &[PlayerKey],
    censuses: &[Census],
    section: usize,
    select: &Select,
) -> Result<Vec<Chosen>> {
    let mut months: HashMap<_, BTreeMap<Month, u64>> =
        selected.iter().map(|&player| (player, BTreeMap::new())).collect();
    let mut rows = Vec::new();
    for census in
        censuses.iter().filter(|_| select.stop_early && select.max_games > 0 && !selected.is_empty())
    {
        census.read(section, &mut rows)?;
        let mut in_source = HashMap::<_, u64>::default();
        for Row { group, sums } in rows.iter().filter(|row| months.contains_key(&row.group.player)) {
            if group.kind.counts(select) && select.overlaps(sums.first, sums.first) {
                *in_source.entry((group.player, group.month)).or_default() += u64::from(sums.games);
            }
        }
        for ((player, month), games) in in_source {
            let most = months.entry(player).or_default().entry(month).or_default();
            *most = games.max(*most);
        }
    }
    let needed = u64::from(select.max_games.max(select.min_games));
    let chosen = |(player, months): (PlayerKey, BTreeMap<Month, u64>)| {
        let mut so_far = 0;
        let enough = months.into_iter().find(|(_, games)| {
            so_far += games;
            so_far >= needed + needed / 10 + 10
        });
        Chosen { player, through: enough.map_or(Month::LAST, |(month, _)| month), padding: 0 }
    };
    Ok(months.into_iter().map(chosen).collect())
}
