use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;

use crate::{
    Games, MovePrediction, PredictMovesRequest,
    cli::{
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
    #[command(flatten)]
    mover: MoverFlags,
    #[command(flatten)]
    reading: ReadingFlags,
}

/// Who predicts, and for whom: here and for `uci`.
#[derive(clap::Args)]
pub struct MoverFlags {
    /// A folder that `train moves` or `mimic` wrote, or an lc0 network such as Maia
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
        let mut line = format!("{number:<6}{:<6}|", self.played.as_deref().unwrap_or_default());
        for candidate in &self.moves {
            line += &format!("  {:<5}{:>4}", candidate.uci, chance(candidate.probability));
        }
        if self.moves.is_empty() {
            line += "  no move is legal";
        }
        line
    }
}
