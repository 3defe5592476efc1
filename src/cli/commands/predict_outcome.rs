use std::path::{Path, PathBuf};

use anyhow::Result;
use chessprint_analysis::outcome::{ForecastCurve, curves_as_page, curves_as_svg};
use chessprint_config::misuse;
use chessprint_store::file;
use serde::Serialize;

use crate::{
    Games, OutcomeForecast, OutcomeModel,
    cli::{
        flags::{Common, DeviceFlags, SourceFlags},
        output::{GameLine, Output, chance},
    },
};

/// The most games in a chart.
const CHARTED: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: SourceFlags,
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
    device: DeviceFlags,
}

#[derive(Serialize)]
struct Line {
    ply: usize,
    white: f64,
    draw: f64,
    black: f64,
    #[serde(flatten)]
    remark: Remark,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Remark {
    /// With `--every-ply`.
    Ply { turning_point: Option<String> },
    /// Otherwise people are told who played.
    Game {
        #[serde(skip)]
        title: String,
    },
}

/// What `--chart` draws.
struct Chart<'a> {
    path: &'a Path,
    draw: fn(&[ForecastCurve]) -> String,
    curves: Vec<ForecastCurve>,
    games: usize,
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let output = common.output();
        let options = common.options(&[&self.input.reading, &self.device])?;
        let mut chart = self.chart.as_deref().map(Chart::new).transpose()?;
        let every_ply = self.every_ply || chart.is_some();
        let model = OutcomeModel::open(&self.model, &options)?;

        model.each_curve(
            &Games::Sources(self.input.sources),
            every_ply,
            &options.settings()?.sources,
            |games| {
                let mut printed = Vec::new();
                for game in games {
                    printed.push(game.map(|curve| {
                        let lines = lines(&curve, self.every_ply);
                        if let Some(chart) = &mut chart {
                            chart.add(curve);
                        }
                        lines
                    }));
                }
                output.games(&printed)
            },
        )?;
        match chart {
            Some(chart) => chart.write(output),
            None => Ok(()),
        }
    }
}

/// A line for each ply, or for the last alone.
fn lines(curve: &ForecastCurve, every_ply: bool) -> Vec<Line> {
    let mut forecasts = OutcomeForecast::along(curve);
    if !every_ply {
        forecasts = Vec::from_iter(forecasts.pop());
    }
    let mut lines = Vec::new();
    for OutcomeForecast { ply, white, draw, black, turning_point } in forecasts {
        let remark = if every_ply {
            Remark::Ply { turning_point }
        } else {
            Remark::Game { title: curve.title.clone() }
        };
        lines.push(Line { ply, white, draw, black, remark });
    }
    lines
}

impl GameLine for Line {
    fn words(&self) -> String {
        let [white, draw, black] = [self.white, self.draw, self.black].map(chance);
        let figures = format!("ply {:>3}  White {white:>4}  draw {draw:>4}  Black {black:>4}", self.ply);
        match &self.remark {
            Remark::Ply { turning_point: None } => figures,
            Remark::Ply { turning_point: Some(played) } => format!("{figures}  turning point: {played}"),
            Remark::Game { title } => format!("{figures}  {title}"),
        }
    }
}

impl<'a> Chart<'a> {
    fn new(path: &'a Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        let draw = match extension.to_str() {
            Some("svg") => curves_as_svg,
            Some("html") => curves_as_page,
            _ => misuse!("--chart must end in .svg or .html"),
        };
        Ok(Self { path, draw, curves: Vec::new(), games: 0 })
    }

    fn add(&mut self, curve: ForecastCurve) {
        self.games += 1;
        if self.games <= CHARTED {
            self.curves.push(curve);
        }
    }

    fn write(self, output: Output) -> Result<()> {
        if self.games > CHARTED {
            tracing::warn!("the chart has only the first {CHARTED} of {} games", self.games);
        }
        file::write(self.path, (self.draw)(&self.curves).as_bytes())?;
        output.say(&format!("The chart is {}", self.path.display()))
    }
}
