use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_telemetry::counted;
use serde_json::json;

use crate::{
    Games, MovePrediction, PredictMovesRequest,
    cli::{
        annotated_pgn,
        flags::{Common, DeviceFlags, ReadingFlags},
        output::{GameLine, chance},
    },
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, a dataset, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12, hf:2022-03, lichess:@NAME or chesscom:@NAME
    #[arg(value_name = "SOURCE", required_unless_present_any = ["fen", "moves"], conflicts_with_all = ["fen", "moves"])]
    sources: Vec<OsString>,
    /// One position, in place of games
    #[arg(long)]
    fen: Option<String>,
    /// The position after this line, such as 'e4 e5 Nf3', from the start or from --fen
    #[arg(long, value_name = "LINE")]
    moves: Option<String>,
    /// How many moves to give for each ply
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    /// In place of printing them, write the games to this new file with each prediction as a comment
    #[arg(long, value_name = "FILE", conflicts_with_all = ["fen", "moves"])]
    pgn: Option<PathBuf>,
    #[command(flatten)]
    mover: MoverFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

/// Who predicts, and for whom: here and for `uci`.
#[derive(clap::Args)]
pub struct MoverFlags {
    /// A folder that `train moves` or `mimic` wrote, or a network such as Maia or Maia-3
    #[arg(long, value_name = "RUN|NET")]
    model: PathBuf,
    /// A folder that `enroll` wrote, whose players get predictions of their own
    #[arg(long, value_name = "GALLERY")]
    gallery: Option<PathBuf>,
    /// Take every move to be this player's
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
    /// Take both players to have this rating, where none is known
    #[arg(long, value_name = "ELO", value_parser = clap::value_parser!(u16).range(1..=4000))]
    rating: Option<u16>,
    #[command(flatten)]
    pub device: DeviceFlags,
}

impl MoverFlags {
    /// With nothing to predict yet.
    pub fn request(&self) -> PredictMovesRequest {
        PredictMovesRequest {
            gallery: self.gallery.clone(),
            as_player: self.name.clone(),
            rating: self.rating,
            ..PredictMovesRequest::of_model(self.model.clone())
        }
    }
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let options = common.options(&[&self.reading, &self.mover.device])?;
        let request = PredictMovesRequest {
            sources: self.sources,
            fen: self.fen,
            moves: self.moves,
            top: self.top as usize,
            ..self.mover.request()
        };
        if !request.sources.is_empty() {
            let games = Games::from_sources(&request.sources);
            let reading = options.settings()?.sources;
            let model = request.open_model(&options)?;
            if let Some(path) = &self.pgn {
                let games = annotated_pgn::write(&model, &games, &request.question(), &reading, path)?;
                let row = json!({"file": path.to_string_lossy(), "games": games});
                return output
                    .result(&row, || [format!("Wrote {} to {}", counted(games, "game"), path.display())]);
            }
            return model
                .each_prediction(&games, &request.question(), &reading, |games| output.games(&games));
        }
        for game in crate::predict_moves(&request, &options)? {
            for prediction in game.result.iter().flatten() {
                output.position(prediction)?;
            }
        }
        Ok(())
    }
}

impl GameLine for MovePrediction {
    fn words(&self) -> String {
        let dots = if self.ply.is_multiple_of(2) { "." } else { "..." };
        let number = format!("{}{dots}", self.ply / 2 + 1);
        let mut line = format!("{number:<6}{:<7}|", self.played_san.as_deref().unwrap_or_default());
        for candidate in &self.moves {
            line += &format!("  {:<6}{:>4}", candidate.san, chance(candidate.probability));
        }
        if self.moves.is_empty() {
            line += "  no move is legal";
        }
        if let Some(seconds) = self.seconds {
            line += &format!("  | {:.1} s", seconds.p50);
        }
        line
    }
}
