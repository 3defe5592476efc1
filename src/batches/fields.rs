//! The arrays that are wanted of each batch.

use std::collections::BTreeMap;

use anyhow::Result;
use chessprint_config::{MoveConfig, Settings, Usage};
use chessprint_games::Windows;
use chessprint_models::{
    arrays::{moves, outcome, style},
    moves::MoveInput,
};
use chessprint_proto::v1::Plan;
use serde::de::{DeserializeOwned, value};

use super::schedule::Schedule;
use crate::{HostArray, Task};

const USUAL_OF_STYLE: &[&str] =
    &["planes", "features", "move_numbers", "lengths", "clocks", "games", "seats", "players", "targets"];
const USUAL_OF_MOVES: &[&str] = &["planes", "features", "legal", "ratings", "games", "players", "targets"];
const USUAL_OF_OUTCOME: &[&str] = &["planes", "lengths", "ratings", "games", "players", "targets"];

/// Each by its name.
pub enum Fields {
    Style { fields: BTreeMap<String, style::Field>, reads_clocks: bool },
    Moves { fields: BTreeMap<String, moves::Field>, config: Box<MoveConfig> },
    Outcome { fields: BTreeMap<String, outcome::Field>, reads_clocks: bool },
}

impl Fields {
    /// Without `names`, the task's usual ones.
    pub fn parse(names: Option<&[String]>, settings: &Settings) -> Result<Self> {
        let reads_clocks = settings.model.clocks;
        Ok(match settings.task {
            Task::Style => Self::Style { fields: by_name(names, USUAL_OF_STYLE)?, reads_clocks },
            Task::Moves => Self::Moves {
                fields: by_name(names, USUAL_OF_MOVES)?,
                config: settings.model.move_config().into(),
            },
            Task::Outcome => Self::Outcome { fields: by_name(names, USUAL_OF_OUTCOME)?, reads_clocks },
        })
    }

    /// `windows` are those of all the plan's shards.
    pub fn arrays(&self, plan: &Plan, schedule: &Schedule, windows: &Windows) -> BTreeMap<String, HostArray> {
        let picks = plan.shards.iter().flat_map(|shard| &shard.picks);
        let players: Vec<_> = picks.clone().map(|pick| pick.player).collect();
        match *self {
            Self::Style { ref fields, reads_clocks } => {
                let seats: Vec<_> = picks.map(|pick| schedule.seat_of(pick)).collect();
                let mut targets = Vec::new();
                for (game, &player) in (plan.first_game..).zip(&players) {
                    // A pass over every seat has no fixed number of players in a batch.
                    targets.push(game.checked_rem(plan.players).unwrap_or(player));
                }
                let examples = style::Examples {
                    windows,
                    players: &players,
                    seats: &seats,
                    targets: &targets,
                    reads_clocks,
                };
                each_array(fields, |field| examples.array(field))
            }
            Self::Moves { ref fields, ref config } => {
                let inputs = move_inputs(windows);
                let examples = moves::Examples {
                    inputs: &inputs,
                    headers: windows.headers(),
                    players: &players,
                    config,
                };
                each_array(fields, |field| examples.array(field))
            }
            Self::Outcome { ref fields, reads_clocks } => {
                let examples = outcome::Examples { windows, reads_clocks };
                each_array(fields, |field| examples.array(field))
            }
        }
    }
}

fn by_name<Field: DeserializeOwned>(
    names: Option<&[String]>,
    usual: &[&str],
) -> Result<BTreeMap<String, Field>> {
    let names: Vec<&str> = match names {
        Some(names) => names.iter().map(String::as_str).collect(),
        None => usual.into(),
    };
    let mut fields = BTreeMap::new();
    // Every batch has its step.
    for name in names.into_iter().filter(|&name| name != "step") {
        let field = Field::deserialize(value::StrDeserializer::<value::Error>::new(name));
        let field = field.map_err(|error| Usage(error.to_string().replace("variant", "field")))?;
        fields.insert(name.into(), field);
    }
    Ok(fields)
}

fn each_array<Field: Copy>(
    fields: &BTreeMap<String, Field>,
    array: impl Fn(Field) -> HostArray,
) -> BTreeMap<String, HostArray> {
    fields.iter().map(|(name, &field)| (name.clone(), array(field))).collect()
}

/// The last ply of each window is the one to predict.
fn move_inputs(windows: &Windows) -> Vec<MoveInput<'_>> {
    let mut inputs = Vec::new();
    for (plies, header) in windows.iter().zip(windows.headers()) {
        let ratings = plies.last().map(|turn| header.ratings_for(turn.side())).unwrap_or_default();
        inputs.push(MoveInput { plies, ratings, vector: None });
    }
    inputs
}
