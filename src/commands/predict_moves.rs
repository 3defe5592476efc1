use std::{ffi::OsString, path::PathBuf};

use anyhow::Result;
use chessprint_analysis::{
    Gallery,
    moves::{Cast, Choices, Mimicked, Persona, Predictor, Question},
};
use chessprint_dataset::{
    Source,
    pgn::{Played, Record},
};
use chessprint_games::{PackedMove, Replay, Side, Timing, Turn, Windows};
use chessprint_models::moves::MoveModel;
use chessprint_nn::Backend;
use chessprint_store::{Place, Run, Settings, Usage, misuse};
use chessprint_telemetry::counted;
use serde_json::json;

use crate::{
    listing::{each_game, header},
    options::{Common, Computing, Flags, Reading},
    output::{Output, chance, rounded},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A file, a folder, - for standard input, an http(s) or s3 URL, lichess:2018-01..2022-12 or lichess:@NAME
    #[arg(value_name = "SOURCE", required_unless_present = "fen", conflicts_with = "fen")]
    sources: Vec<OsString>,
    /// One position, in place of games
    #[arg(long)]
    fen: Option<String>,
    /// How many moves to give for each ply
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    top: u32,
    #[command(flatten)]
    mover: Mover,
    #[command(flatten)]
    reading: Reading,
}

/// Who predicts, and for whom: here and for `uci`.
#[derive(clap::Args)]
pub struct Mover {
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
    computing: Computing,
}

impl Mover {
    pub fn open(&self, common: &Common, more: &[&dyn Flags]) -> Result<(Settings, Predictor, Cast)> {
        let looks_like_a_file = !self.model.is_dir() && self.model.extension().is_some();
        let is_network = self.model.is_file() || (looks_like_a_file && Run::open(&self.model).is_err());
        let run = (!is_network).then(|| Run::open(&self.model)).transpose()?;
        let flags = [more, &[&self.computing]].concat();
        let settings =
            run.as_ref().map_or_else(|| common.settings(&flags), |run| common.settings_from(run, &flags))?;
        let place = run.as_ref().map_or_else(|| Place::parse(&self.model), Run::finished_model)?;
        let model = MoveModel::decode(&place.read()?, &place.to_string(), Backend::open(&settings.runtime)?)?;
        let gallery = self.gallery.as_ref().map(|path| Gallery::open(path, Backend::Cpu)).transpose()?;
        let mimicked = run.as_ref().map(Mimicked::read).transpose()?.flatten();
        let cast = Cast::new(&model, gallery.as_ref(), mimicked, &settings.repertoire)?;
        if gallery.is_none() && self.name.as_ref().is_some_and(|name| cast.persona(name).is_none()) {
            misuse!("--as needs the --gallery in which that player is enrolled");
        }
        let pull = settings.repertoire.clone();
        Ok((settings, Predictor { model, pull }, cast))
    }

    /// The player, where no game names one, and their rating.
    pub fn alone(&self, cast: &Cast) -> (Option<Persona>, u16) {
        let persona = self.name.as_ref().map_or_else(|| cast.mimicked(), |name| cast.persona(name));
        cast.warn_of_strangers();
        let rating = self.rating.or(persona.as_ref().map(|persona| persona.rating));
        (persona, rating.unwrap_or(0))
    }
}

impl Arguments {
    pub fn execute(self, common: &Common) -> Result<()> {
        let ((settings, predictor, cast), output) =
            (self.mover.open(common, &[&self.reading])?, common.output());
        if let Some(fen) = &self.fen {
            let replay = Replay::from_fen(fen).map_err(|fault| Usage(format!("--fen {fen:?}: {fault}")))?;
            let ((persona, rating), plies) =
                (self.mover.alone(&cast), [replay.turn(PackedMove::NONE, Timing::ABSENT)]);
            let question = Question { plies: &plies, ratings: [rating; 2], persona: persona.as_ref() };
            let line = self.line(&question, predictor.predict(&[question])?.concat(), output)?;
            return output.write(&if output == Output::Json {
                line.replacen('{', "{\"game\":0,", 1)
            } else {
                line
            });
        }
        let describe = |record: &Record<'_>, played: &Played<'_>| {
            let name = |side| self.mover.name.as_deref().map(Into::into).or(record.tags.name(side));
            let personas = Side::BOTH.map(|side| cast.persona(&name(side)?));
            let windows = Windows::of_plies(&played.game, header(record))?;
            let question = |ply: usize| {
                let (side, plies) = (Side::BOTH[ply % 2], Turn::history(windows.turns(), ply));
                let ratings = windows.headers()[0]
                    .ratings_for(side)
                    .map(|known| self.mover.rating.filter(|_| known == 0).unwrap_or(known));
                Question { plies, ratings, persona: personas[side as usize].as_ref() }
            };
            let questions: Vec<_> = (0..played.game.moves.len()).map(question).collect();
            let lines = questions
                .iter()
                .zip(predictor.predict(&questions)?)
                .map(|(question, choices)| self.line(question, choices, output));
            let knows = |side: Side| {
                personas[side as usize].as_ref().is_some_and(|one| one.is_made_from(&played.game, side))
            };
            Ok((lines.collect::<Result<_>>()?, Side::BOTH.into_iter().any(knows)))
        };
        let mut known = 0_u64;
        each_game(
            "predict",
            &Source::resolve(&self.sources, &settings.sources)?,
            &settings,
            output,
            describe,
            |is_known| {
                known += u64::from(is_known);
                Ok(())
            },
        )?;
        if known > 0 {
            tracing::warn!(
                "in {} the opening is just that of a reference game: a game that was learnt from is predicted too well",
                counted(known, "game")
            );
        }
        cast.warn_of_strangers();
        Ok(())
    }

    fn line(&self, question: &Question<'_>, mut choices: Choices, output: Output) -> Result<String> {
        choices.truncate(self.top as usize);
        let turn = question.plies[question.plies.len() - 1];
        let played = (turn.played != PackedMove::NONE).then(|| turn.oriented(turn.played).to_string());
        let moves: Vec<_> =
            choices.iter().map(|&(played, p)| json!({"uci": played.to_string(), "p": rounded(p)})).collect();
        let row = json!({"ply": turn.ply(), "moves": moves, "played": played, "as": question.persona.map(|persona| &persona.name)});
        output.format(&row, || {
            let number = format!(
                "{}{}",
                u32::from(turn.number) + 1,
                if turn.side() == Side::White { "." } else { "..." }
            );
            let likeliest: String = choices
                .iter()
                .map(|&(played, p)| format!("  {:<5}{:>4}", played.to_string(), chance(p.into())))
                .collect();
            let likeliest = if choices.is_empty() { "  no move is legal" } else { &likeliest };
            [format!("{number:<6}{:<6}|{likeliest}", played.unwrap_or_default())]
        })
    }
}
