//! The engine's UCI options.

const MAX_RATING: u16 = 4000;
const MAX_LINES: usize = 256;
/// Chess programs and bots set these on any engine. One that does not search has no use for them.
const IGNORED: [(&str, &str); 4] = [
    ("Threads", "spin default 1 min 1 max 1024"),
    ("Hash", "spin default 16 min 0 max 33554432"),
    ("SyzygyPath", "string default <empty>"),
    ("Ponder", "check default false"),
];

/// How an engine plays. `setoption` changes it.
pub struct EngineOptions {
    /// Whether moves are drawn by their probabilities, in place of the likeliest.
    pub samples: bool,
    /// Whether it takes as long over a move as the player might.
    pub takes_human_time: bool,
    /// 0 if unknown.
    pub rating: u16,
    /// In place of `rating`, if `limits_strength`.
    elo: u16,
    limits_strength: bool,
    opponent_rating: Option<u16>,
    pub(super) lines: usize,
    pub(super) shows_chances: bool,
    /// What a move costs besides thinking.
    overhead_milliseconds: u32,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            samples: false,
            takes_human_time: false,
            rating: 0,
            elo: 1500,
            limits_strength: false,
            opponent_rating: None,
            lines: 1,
            shows_chances: false,
            overhead_milliseconds: 100,
        }
    }
}

impl EngineOptions {
    /// Its own, and the opponent's, which is the same unless it has been told.
    pub(super) fn ratings(&self) -> [u16; 2] {
        let own = if self.limits_strength { self.elo } else { self.rating };
        [own, self.opponent_rating.unwrap_or(own)]
    }

    pub(super) fn overhead_seconds(&self) -> f32 {
        self.overhead_milliseconds as f32 / 1000.0
    }

    /// The lines that announce them.
    pub(super) fn announce(&self) -> Vec<String> {
        let own = [
            ("Sample", format!("check default {}", self.samples)),
            ("Rating", format!("spin default {} min 0 max {MAX_RATING}", self.rating)),
            ("HumanTime", format!("check default {}", self.takes_human_time)),
            ("MultiPV", format!("spin default {} min 1 max {MAX_LINES}", self.lines)),
            ("Move Overhead", format!("spin default {} min 0 max 60000", self.overhead_milliseconds)),
            ("UCI_LimitStrength", format!("check default {}", self.limits_strength)),
            ("UCI_Elo", format!("spin default {} min 1 max {MAX_RATING}", self.elo)),
            ("UCI_Opponent", "string default <empty>".into()),
            ("UCI_ShowWDL", format!("check default {}", self.shows_chances)),
        ];
        let all = own.into_iter().chain(IGNORED.map(|(name, kind)| (name, kind.into())));
        all.map(|(name, kind)| format!("option name {name} type {kind}")).collect()
    }

    /// From the words after `setoption`. `None` if there is no such option, or the value does not fit it.
    pub(super) fn set(&mut self, arguments: &[&str]) -> Option<()> {
        let ["name", words @ ..] = arguments else { return None };
        let mut parts = words.splitn(2, |&word| word == "value");
        let name = parts.next()?.join(" ").to_lowercase();
        let words = parts.next().unwrap_or_default();
        let value = words.join(" ").to_lowercase();
        match name.as_str() {
            "sample" => self.samples = value.parse().ok()?,
            "rating" => self.rating = value.parse().ok()?,
            "humantime" => self.takes_human_time = value.parse().ok()?,
            "multipv" => self.lines = value.parse().ok().filter(|lines| (1..=MAX_LINES).contains(lines))?,
            "move overhead" => self.overhead_milliseconds = value.parse().ok()?,
            "uci_limitstrength" => self.limits_strength = value.parse().ok()?,
            "uci_elo" => self.elo = value.parse().ok()?,
            // Its words are a title, a rating or `none`, `human` or `computer`, and a name.
            "uci_opponent" => self.opponent_rating = words.get(1).and_then(|rating| rating.parse().ok()),
            "uci_showwdl" => self.shows_chances = value.parse().ok()?,
            _ if IGNORED.iter().any(|(ignored, _)| ignored.eq_ignore_ascii_case(&name)) => {}
            _ => return None,
        }
        Some(())
    }
}
