//! From the fate of each predicted move to the tables of an evaluation.

use chessprint_games::{PackedMove, Turn};
use serde_json::json;

use crate::{
    evaluation::Group,
    findings::{
        Findings, Plot, Table,
        Unit::{Decimal, Percent, Plain},
        percent,
    },
};

/// Maia's protocol leaves out the first plies, and moves made with less time than this.
const MAIA_PLIES: usize = 10;
const MAIA_SECONDS: f32 = 30.0;
const OPENING_PLIES: usize = 20;
const ENDGAME_PIECES: usize = 14;
const PHASES: [&str; 3] = ["opening", "middlegame", "endgame"];

/// How the move that was played fared.
#[derive(Clone, Copy)]
pub struct Score {
    /// From 0.
    rank: usize,
    chance: f32,
}

impl Score {
    /// `choices` are likeliest first.
    pub fn of(turn: &Turn, choices: &[(PackedMove, f32)]) -> Self {
        let rank =
            choices.iter().position(|choice| choice.0 == turn.oriented(turn.played)).unwrap_or(usize::MAX);
        Self { rank, chance: choices.get(rank).map_or(0.0, |choice| choice.1) }
    }
}

/// One group's moves, and what each way of predicting made of them.
pub struct Scored {
    pub group: Group,
    /// Each with the number of its game.
    pub turns: Vec<(usize, Turn)>,
    /// By name, the whole model first and the model with no player second.
    pub variants: Vec<(&'static str, Vec<Score>)>,
    /// The whole model, by the most reference games.
    pub references: Vec<(usize, Vec<Score>)>,
}

fn phase(turn: &Turn) -> &'static str {
    PHASES[if turn.ply() < OPENING_PLIES {
        0
    } else {
        1 + usize::from(turn.occupied().count() <= ENDGAME_PIECES)
    }]
}

fn is_maias(turn: &Turn) -> bool {
    turn.ply() >= MAIA_PLIES && (turn.timing.before.is_nan() || turn.timing.before >= MAIA_SECONDS)
}

impl Scored {
    /// The positions that count; and their top-1, top-5 and perplexity, which are NaN if there are none.
    fn figures(&self, scores: &[Score], counts: impl Fn(&Turn) -> bool) -> (usize, [f64; 3]) {
        let scores: Vec<_> =
            scores.iter().zip(&self.turns).filter(|(_, (_, turn))| counts(turn)).map(|pair| pair.0).collect();
        let mean = |value: &dyn Fn(&Score) -> f64| {
            scores.iter().map(|score| value(score)).sum::<f64>() / scores.len() as f64
        };
        let surprise = mean(&|score| -f64::from(score.chance.max(1e-12)).ln());
        (
            scores.len(),
            [mean(&|score| (score.rank < 1).into()), mean(&|score| (score.rank < 5).into()), surprise.exp()],
        )
    }

    fn variant(&self, name: &str) -> Option<&(&'static str, Vec<Score>)> {
        self.variants.iter().find(|variant| variant.0 == name)
    }

    /// The whole model's lead in top-1, and the reach of its 95% interval. A game's moves are not independent.
    fn gain(&self, over: &[Score]) -> (f64, f64) {
        let leads = self.variants[0]
            .1
            .iter()
            .zip(over)
            .map(|(own, other)| f64::from(own.rank == 0) - f64::from(other.rank == 0));
        let leads: Vec<_> = self.turns.iter().map(|turn| turn.0).zip(leads).collect();
        let gain = leads.iter().map(|lead| lead.1).sum::<f64>() / leads.len() as f64;
        let strays = leads
            .chunk_by(|a, b| a.0 == b.0)
            .map(|game| game.iter().map(|lead| lead.1 - gain).sum::<f64>().powi(2));
        (gain, 1.96 * strays.sum::<f64>().sqrt() / leads.len() as f64)
    }

    /// What the model is measured against, in words too.
    fn yardstick(&self) -> (&'static str, &[Score]) {
        self.variant("base")
            .map_or(("the general prediction", &self.variants[1].1), |base| ("the base", &base.1))
    }
}

/// The first of `all` is the group to quote.
pub fn tabulate(all: &[Scored], findings: &mut Findings) {
    findings.tables = vec![variants(all), gains(all), phases(all), references(all)];
    let Some(quoted) = all.first() else { return };
    let ((name, other), group) = (quoted.yardstick(), quoted.group.describe());
    let ([own, theirs], (gain, reach)) =
        ([&quoted.variants[0].1, other].map(|scores| quoted.figures(scores, |_| true)), quoted.gain(other));
    findings.headline = format!(
        "The first choice is the move played in {} of {} positions that were not trained on. For {name} it is {}, \
         so the gain is {:.1} points, give or take {:.1}.",
        percent(own.1[0]),
        own.0,
        percent(theirs.1[0]),
        100.0 * gain,
        100.0 * reach
    );
    findings.key_figures = vec![
        (format!("top-1 ({group})"), own.1[0]),
        (format!("top-5 ({group})"), own.1[1]),
        (format!("top-1 ({group}), Maia's protocol"), quoted.figures(&quoted.variants[0].1, is_maias).1[0]),
    ];
    findings.key_figures.retain(|figure| figure.1.is_finite());
}

fn variants(all: &[Scored]) -> Table {
    let mut table = Table::new(
        "variants",
        "Moves matched",
        "Each player's latest games are predicted from their earlier ones. No move of an unseen player was trained on. \
         \"From ply 10\" is Maia's protocol, which also leaves out moves made with under 30 seconds left. The general prediction \
         has no vector and no repertoire, and the other player has both of someone else's.",
        &[
            ("group", "Players", Plain),
            ("variant", "Prediction", Plain),
            ("positions", "Positions", Plain),
            ("top_1", "Top-1", Percent),
            ("top_5", "Top-5", Percent),
            ("perplexity", "Perplexity", Decimal),
            ("maia_top_1", "From ply 10: top-1", Percent),
            ("maia_top_5", "Top-5", Percent),
            ("maia_perplexity", "Perplexity", Decimal),
        ],
    );
    for one in all {
        for (name, scores) in &one.variants {
            let ((count, all), (_, maia)) = (one.figures(scores, |_| true), one.figures(scores, is_maias));
            table.push(json!([one.group, name, count, all[0], all[1], all[2], maia[0], maia[1], maia[2]]));
        }
    }
    table
}

fn gains(all: &[Scored]) -> Table {
    let mut table = Table::new(
        "gains",
        "Where the gain comes from",
        "The lead in top-1 over the base, or without one over the general prediction, with its 95% interval. The repertoire's \
         share is what is lost without it.",
        &[
            ("group", "Players", Plain),
            ("gain", "Gain", Percent),
            ("low", "From", Percent),
            ("high", "To", Percent),
            ("repertoire_share", "The repertoire's share", Percent),
        ],
    );
    for one in all {
        let (gain, reach) = one.gain(one.yardstick().1);
        let of_repertoire = one.gain(&one.variant("no_repertoire").unwrap_or(&one.variants[1]).1).0;
        table.push(json!([
            one.group,
            gain,
            gain - reach,
            gain + reach,
            (gain > 0.0).then(|| of_repertoire / gain)
        ]));
    }
    table
}

fn phases(all: &[Scored]) -> Table {
    let mut table = Table::new(
        "phases",
        "By phase of the game",
        "The opening is the first 20 plies, and an endgame has at most 14 pieces and pawns.",
        &[
            ("group", "Players", Plain),
            ("phase", "Phase", Plain),
            ("variant", "Prediction", Plain),
            ("positions", "Positions", Plain),
            ("top_1", "Top-1", Percent),
            ("top_5", "Top-5", Percent),
            ("perplexity", "Perplexity", Decimal),
        ],
    );
    for (one, wanted) in all.iter().flat_map(|one| PHASES.map(|phase| (one, phase))) {
        for (name, scores) in &one.variants {
            let (count, [first, fifth, perplexity]) = one.figures(scores, |turn| phase(turn) == wanted);
            table.push(json!([one.group, wanted, name, count, first, fifth, perplexity]));
        }
    }
    let by_move = |one: &Scored, scores| {
        let top = |start: u16| one.figures(scores, |turn| (start..start + 3).contains(&turn.number));
        let points = (0..60).step_by(3).map(|start| (start, top(start))).filter(|(_, top)| top.0 >= 30);
        points.map(|(start, top)| [f64::from(start + 2), top.1[0]]).collect()
    };
    table.plots.extend(all.iter().map(|one| Plot {
        title: format!("Top-1 ({})", one.group.describe()),
        across: "move".into(),
        is_square: false,
        series: vec![
            ("model".into(), by_move(one, &one.variants[0].1)),
            (one.yardstick().0.into(), by_move(one, one.yardstick().1)),
        ],
    }));
    Table { is_detail: true, ..table }
}

fn references(all: &[Scored]) -> Table {
    let mut table = Table::new(
        "references",
        "By number of reference games",
        "A player's vector and repertoire come from at most so many of their games, the latest.",
        &[
            ("group", "Players", Plain),
            ("reference_games", "Games", Plain),
            ("top_1", "Top-1", Percent),
            ("top_5", "Top-5", Percent),
            ("perplexity", "Perplexity", Decimal),
            ("maia_top_1", "From ply 10: top-1", Percent),
        ],
    );
    for one in all {
        for (games, scores) in &one.references {
            let (all, maia) = (one.figures(scores, |_| true).1, one.figures(scores, is_maias).1);
            table.push(json!([one.group, games, all[0], all[1], all[2], maia[0]]));
        }
    }
    table
}
