//! The one person whom a run was tuned on.

use std::{cmp::Reverse, iter};

use anyhow::{Context, Result};
use chessprint_dataset::{Dataset, Forgotten, Seat};
use chessprint_games::PlayerId;
use chessprint_store::{Location, Run, file};
use serde::{Deserialize, Serialize};

use crate::opening_lines::OpeningLines;

const FILE: &str = "player.json";
/// In their run: the run that is tuned on all their games. The outer one holds the latest out, to be measured on.
const WHOLE_FIT_FOLDER: &str = "all-games";

/// `player.json`.
#[derive(Clone, Serialize, Deserialize)]
pub struct MimickedPlayer {
    /// As their games spell it. Of several accounts, the one with the most games.
    pub name: String,
    /// Their other accounts.
    #[serde(default)]
    pub other_names: Vec<String>,
    /// Their latest, or 0.
    pub rating: u16,
    pub(super) lines: OpeningLines,
}

/// Every seat of a dataset's players, oldest first.
pub fn seats_by_time(dataset: &Dataset) -> Result<Vec<Seat>> {
    let mut timed = Vec::new();
    for player in dataset.present_players() {
        for ordinal in 0..dataset.games_per_player()[player] {
            let seat = dataset.seat(player, ordinal)?;
            timed.push((dataset.key_and_start(seat.game)?.1, seat));
        }
    }
    timed.sort_by_key(|&(began, _)| began);
    Ok(timed.into_iter().map(|(_, seat)| seat).collect())
}

impl MimickedPlayer {
    /// From a dataset whose players are all their accounts.
    pub fn of_accounts(dataset: &Dataset) -> Result<Self> {
        let mut accounts =
            dataset.present_players().map(|row| dataset.player(row)).collect::<Result<Vec<_>>>()?;
        accounts.sort_by_key(|account| Reverse(account.games));
        let mut names = accounts.iter().map(|account| account.name.to_owned());
        let name = names.next().context("the dataset has no player")?;
        Ok(Self { name, other_names: names.collect(), ..Self::of_seats(dataset, &seats_by_time(dataset)?)? })
    }

    /// With no name, from some seats that come oldest first.
    pub(super) fn of_seats(dataset: &Dataset, seats: &[Seat]) -> Result<Self> {
        let mut lines = OpeningLines::default();
        let mut rating = 0;
        for seat in seats {
            lines.extend(&OpeningLines::of(&dataset.game_at(seat.game)?.as_game(), seat.side));
            let [own, _] = dataset.header(seat.game)?.ratings_for(seat.side);
            if own > 0 {
                rating = own;
            }
        }
        Ok(Self { name: String::new(), other_names: Vec::new(), rating, lines: lines.latest() })
    }

    /// Of all their accounts.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        iter::once(&self.name).chain(&self.other_names)
    }

    pub(super) fn is_called(&self, name: &str) -> bool {
        let id = PlayerId::new(name);
        self.names().any(|own| PlayerId::new(own) == id)
    }

    /// Whether any of their accounts is.
    pub fn is_forgotten(&self, forgotten: &Forgotten) -> bool {
        self.names().any(|name| forgotten.contains(name))
    }

    /// Puts it into a run's folder.
    pub fn write(&self, run: &Run) -> Result<()> {
        run.folder().join(FILE).write(file::to_json(self)?.as_bytes())
    }

    /// `None` unless `mimic` made the run.
    pub fn read(run: &Run) -> Result<Option<Self>> {
        let location = run.folder().join(FILE);
        if !location.exists()? {
            return Ok(None);
        }
        Ok(Some(file::read_json(&location)?))
    }

    /// Where `mimic` puts the run that is tuned on all their games.
    pub fn whole_fit(run: &Run) -> Location {
        run.folder().join(WHOLE_FIT_FOLDER)
    }

    /// The model that answers for a moves run: that of the whole fit if there is one, and otherwise its own.
    pub fn answering_model(run: &Run) -> Result<Location> {
        let whole_fit = Run::at(&Self::whole_fit(run).absolute()?)?;
        if whole_fit.is_finished()? { Ok(whole_fit.model()) } else { run.finished_model() }
    }
}
