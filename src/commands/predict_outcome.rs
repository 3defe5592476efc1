use std::path::PathBuf;

use anyhow::Result;
use chessprint_analysis::{outcome::Curve, report};
use chessprint_dataset::pgn::{Played, Record};
use chessprint_games::Side;
use chessprint_models::outcome::OutcomeModel;
use chessprint_nn::Backend;
use chessprint_store::{Run, file, misuse};
use serde_json::json;

use crate::{
    listing::{each_game, header},
    options::{Common, Computing, Sources},
    output::{Output, chance, rounded},
};

/// The most games in a chart.
const CHARTED: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sources: Sources,
    /// A folder that `train outcome` wrote
    #[arg(long, value_name = "RUN")]
    model: PathBuf,
    /// Forecast after each ply, and mark the turning points
    #[arg(long)]
    every_ply: bool,
    /// Also draw the first 100 games' forecasts after each ply, into a .svg or .html file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    computing: Computing,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let (settings, output) =
            (common.settings(&[&self.sources.reading, &self.computing])?, common.output());
        let draw =
            match self.chart.as_ref().map(|path| path.extension().unwrap_or_default().to_ascii_lowercase()) {
                Some(kind) if kind == "svg" => report::curves_as_svg,
                Some(kind) if kind != "html" => misuse!("--chart must end in .svg or .html"),
                _ => report::curves_as_page,
            };
        let place = Run::open(&self.model)?.finished_model()?;
        let model =
            OutcomeModel::decode(&place.read()?, &place.to_string(), Backend::open(&settings.runtime)?)?;
        if let Some(plies) = model.fixed_plies() {
            tracing::warn!(
                "the paper's network reads only the first {plies} plies, and takes a shorter game to be over"
            );
        }
        let describe = |record: &Record<'_>, played: &Played<'_>| {
            let names = Side::BOTH.map(|side| record.tags.name(side).unwrap_or("?".into()));
            let is_whole = self.every_ply || self.chart.is_some();
            let curve = Curve::of(&model, &played.game, header(record), [&names[0], &names[1]], is_whole)?;
            Ok((self.lines(&curve, output)?, self.chart.as_ref().map(|_| curve)))
        };
        let (mut curves, mut games) = (Vec::new(), 0);
        each_game("predict", &self.sources.resolve(&settings)?, &settings, output, describe, |curve| {
            games += 1;
            curves.extend(curve.filter(|_| games <= CHARTED));
            Ok(())
        })?;
        let Some(path) = &self.chart else { return Ok(()) };
        if games > CHARTED {
            tracing::warn!("the chart has only the first {CHARTED} of {games} games");
        }
        file::write(path, draw(&curves).as_bytes())?;
        output.say(&format!("The chart is {}", path.display()))
    }

    fn lines(&self, curve: &Curve, output: Output) -> Result<String> {
        let shown = if self.every_ply { &curve.points[..] } else { &curve.points[curve.points.len() - 1..] };
        let line = |&(ply, chances): &(usize, [f32; 3])| {
            let [white, draw, black] = chances.map(rounded);
            let mut row = json!({"ply": ply, "white": white, "draw": draw, "black": black});
            let turn = curve.turning_points.iter().find(|turn| turn.0 == ply).map(|turn| turn.1.as_str());
            if self.every_ply {
                row["turning_point"] = turn.into();
            }
            output.format(&row, || {
                let [white, draw, black] = [white, draw, black].map(chance);
                let remark = if self.every_ply {
                    turn.map(|turn| format!("turning point: {turn}"))
                } else {
                    Some(curve.title.clone())
                };
                [format!(
                    "ply {ply:>3}  White {white:>4}  draw {draw:>4}  Black {black:>4}  {}",
                    remark.unwrap_or_default()
                )
                .trim_end()
                .into()]
            })
        };
        shown.iter().map(line).collect()
    }
}
