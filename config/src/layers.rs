//! From files, variables and flags to [`Settings`].

use std::path::Path;

use anyhow::Result;
use garde::Validate;
use toml::{Table, Value};

use crate::{
    Settings, Usage, misuse,
    presets::{DEFAULTS, Options, PRESETS, RULES},
    table::{flatten, value_mut},
};

const VARIABLE_PREFIX: &str = "CHESSPRINT_";
/// Variables that the program reads, but that are not settings.
const OTHER_VARIABLES: &[&str] = &["CHESSPRINT_TOKEN", "CHESSPRINT_LOG", "CHESSPRINT_LOG_FORMAT"];
/// A key is suggested for a misspelt one that is at most this many edits away.
const MAX_TYPOS: usize = 2;

/// What the user has set, in rising order of precedence.
#[derive(Clone, Default)]
pub struct Layers {
    assignments: Vec<Assignment>,
}

#[derive(Clone)]
struct Assignment {
    key: String,
    value: Given,
    /// The file, variable or flag that it came from.
    origin: String,
}

#[derive(Clone)]
enum Given {
    Typed(Value),
    /// From a flag or variable: what it means depends on the setting's type.
    Text(String),
}

impl Settings {
    /// As they are when the user sets nothing.
    pub fn defaults() -> Result<Self> {
        Layers::default().resolve()
    }

    /// Reads a document as `--config` would, with nothing laid over it. The selection is not checked, since a run that
    /// was stored with any must open.
    pub fn from_toml(text: &str) -> Result<Self> {
        let mut layers = Layers::default();
        layers.document(text, "the configuration")?;
        layers.merge()
    }
}

impl Layers {
    /// Adds a TOML file.
    pub fn file(&mut self, path: &Path) -> Result<()> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).map_err(|error| Usage(format!("cannot read {name}: {error}")))?;
        self.document(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'), &name)
    }

    /// Adds TOML text, which messages call `origin`.
    pub fn document(&mut self, text: &str, origin: &str) -> Result<()> {
        let table = text.parse().map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            Usage(format!("{origin}, line {line}: {}", error.message()))
        })?;
        for (key, value) in flatten(table) {
            self.push(&key, Given::Typed(value), origin);
        }
        Ok(())
    }

    /// Adds variables such as `CHESSPRINT_TRAIN_STEPS`. Unknown ones only warn: Kubernetes injects some.
    pub fn variables(&mut self, variables: impl Iterator<Item = (String, String)>) -> Result<()> {
        let keys = all_keys()?;
        for (name, text) in variables {
            let Some(rest) = name.strip_prefix(VARIABLE_PREFIX) else { continue };
            match keys.iter().find(|key| key.replace('.', "_").to_uppercase() == rest) {
                Some(key) => self.set(key, &text, &name),
                None if OTHER_VARIABLES.contains(&name.as_str()) => {}
                None => tracing::warn!("ignoring the variable {name}, which names no setting"),
            }
        }
        Ok(())
    }

    /// Adds one setting from a flag.
    pub fn set(&mut self, key: &str, text: &str, origin: &str) {
        self.push(key, Given::Text(text.into()), origin);
    }

    /// Adds a list of texts, which may hold commas, from a flag.
    pub fn set_list(&mut self, key: &str, items: &[String], origin: &str) {
        self.push(key, Given::Typed(items.to_vec().into()), origin);
    }

    /// Adds those of an earlier run's settings whose keys start with `prefix`.
    pub fn inherit(&mut self, earlier: &Settings, prefix: &str) -> Result<()> {
        for (key, value) in flatten(Table::try_from(earlier)?) {
            if key.starts_with(prefix) {
                self.push(&key, Given::Typed(value), "the earlier run");
            }
        }
        Ok(())
    }

    /// These, with `upper` laid over them.
    pub fn under(mut self, upper: &Self) -> Self {
        self.assignments.extend_from_slice(&upper.assignments);
        self
    }

    /// If these name a preset and no task, makes the task the first one that has such a preset.
    pub fn with_task_of_preset(mut self) -> Self {
        let owner = PRESETS.iter().find(|(_, presets)| self.chosen("preset", presets).is_ok());
        if let (None, Some((task, _))) = (self.last("task"), owner) {
            self.set("task", task, "the preset");
        }
        self
    }

    /// Lays these over the defaults, the preset and the selection rule, and checks the result.
    pub fn resolve(&self) -> Result<Settings> {
        let settings = self.merge()?;
        // A list from a flag or variable loses its empty items, so an unset shell variable would select everyone.
        if let Some(Given::Text(text)) = self.last("select.players")
            && !text.trim_start().starts_with('[')
            && text.split(',').any(|name| name.trim().is_empty())
        {
            misuse!(
                "select.players = {text:?} has an empty name, which stands for nobody: write [] for anyone"
            );
        }
        settings.select.check()?;
        Ok(settings)
    }

    fn merge(&self) -> Result<Settings> {
        let mut rule = Self::default();
        rule.document(self.chosen("select.rule", RULES)?, "the selection rule")?;
        let preset = self.preset(self.chosen("task", PRESETS)?)?;

        let mut table: Table = DEFAULTS.parse()?;
        for assignment in &preset.under(&rule).under(self).assignments {
            assignment.apply(&mut table)?;
        }
        let settings: Settings = table.try_into()?;
        settings.check_together()?;
        Ok(settings)
    }

    fn push(&mut self, key: &str, value: Given, origin: &str) {
        self.assignments.push(Assignment { key: key.into(), value, origin: origin.into() });
    }

    /// The preset that these layers name. If it names another in turn, it lies over that one.
    fn preset(&self, presets: Options<&str>) -> Result<Self> {
        let mut preset = Self::default();
        preset.document(self.chosen("preset", presets)?, "the preset")?;
        if preset.last("preset").is_some() {
            return Ok(preset.preset(presets)?.under(&preset));
        }
        Ok(preset)
    }

    fn last(&self, key: &str) -> Option<&Given> {
        let assignment = self.assignments.iter().rfind(|assignment| assignment.key == key)?;
        Some(&assignment.value)
    }

    /// The option that the last assignment to `key` names, or else the first option.
    fn chosen<T: Copy>(&self, key: &str, options: Options<T>) -> Result<T> {
        let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
        let name = match self.last(key) {
            Some(Given::Text(name) | Given::Typed(Value::String(name))) => name.as_str(),
            _ => names[0],
        };
        match options.iter().find(|(known, _)| *known == name) {
            Some(&(_, option)) => Ok(option),
            None => misuse!("unknown {key} {name:?}: choose from {}", names.join(", ")),
        }
    }
}

impl Assignment {
    /// `table` is valid before, so any fault after it is this assignment's.
    fn apply(&self, table: &mut Table) -> Result<()> {
        let Self { key, origin, .. } = self;
        let Some(slot) = value_mut(table, key) else {
            let hint = match nearest_key(key)? {
                Some(near) => format!("did you mean {near}?"),
                None => "`chessprint config` lists them".into(),
            };
            misuse!("unknown setting {key:?} in {origin}: {hint}");
        };
        let value = self.value.to_type_of(slot);
        *slot = value.clone();
        if let Some(fault) = fault(table, &value) {
            misuse!("{key} = {value} in {origin}: {fault}");
        }
        Ok(())
    }
}

/// What is wrong with `table`, now that `value` has been put in it.
fn fault(table: &Table, value: &Value) -> Option<String> {
    let settings: Settings = match table.clone().try_into() {
        Ok(settings) => settings,
        Err(error) => return Some(error.message().into()),
    };
    if value.as_float().is_some_and(f64::is_nan) {
        return Some("expected a number".into());
    }
    let report = settings.validate().err()?;
    report.iter().next().map(|(_, error)| error.to_string())
}

impl Given {
    /// The value in the type of `current`, as far as it can be read so.
    fn to_type_of(&self, current: &Value) -> Value {
        match (self, current) {
            (Self::Typed(Value::Datetime(date)), Value::String(_)) => date.to_string().into(),
            (Self::Typed(Value::Integer(year)), Value::String(_)) => year.to_string().into(),
            (Self::Typed(value), _) => value.clone(),
            (Self::Text(text), Value::String(_)) => parse_string(text),
            (Self::Text(text), Value::Array(_)) => parse_list(text),
            (Self::Text(text), Value::Float(_)) => match text.parse() {
                Ok(number) => Value::Float(number),
                Err(_) => parse_literal(text),
            },
            (Self::Text(text), _) => parse_literal(text),
        }
    }
}

/// A TOML literal, or else the text as a string.
fn parse_literal(text: &str) -> Value {
    let text = text.trim();
    text.parse().unwrap_or_else(|_| text.into())
}

/// The text itself, unless it is a TOML string in double quotes.
fn parse_string(text: &str) -> Value {
    match parse_literal(text) {
        string @ Value::String(_) if text.starts_with('"') => string,
        _ => text.into(),
    }
}

/// A TOML array, or else items between commas.
fn parse_list(text: &str) -> Value {
    if let Ok(array @ Value::Array(_)) = text.parse() {
        return array;
    }
    let items = text.trim_matches(['[', ']']).split(',').filter(|item| !item.trim().is_empty());
    Value::Array(items.map(parse_literal).collect())
}

fn all_keys() -> Result<Vec<String>> {
    Ok(flatten(DEFAULTS.parse()?).into_iter().map(|(key, _)| key).collect())
}

/// The key that `wrong` misspells, with or without its section.
fn nearest_key(wrong: &str) -> Result<Option<String>> {
    let distance = |key: &String| {
        let field = key.rsplit('.').next().unwrap_or(key);
        strsim::damerau_levenshtein(key, wrong).min(strsim::damerau_levenshtein(field, wrong))
    };
    Ok(all_keys()?.into_iter().min_by_key(distance).filter(|key| distance(key) <= MAX_TYPOS))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use chessprint_games::Speed;

    use super::*;

    fn with(key: &str, text: &str) -> Result<Settings> {
        let mut layers = Layers::default();
        layers.set(key, text, "--set");
        layers.resolve()
    }

    #[test]
    fn later_layers_win_and_a_rule_only_sets_defaults() {
        let mut layers = Layers::default();
        layers
            .document("train = { steps = 5, seed = 5, holdout = 0 }\nselect.min_games = 7", "a.toml")
            .unwrap();
        let variables =
            [("CHESSPRINT_TRAIN_STEPS", "6"), ("CHESSPRINT_TRAIN_SEED", "6"), ("CHESSPRINT_PORT", "tcp://")];
        layers.variables(variables.into_iter().map(|(name, text)| (name.into(), text.into()))).unwrap();
        layers.set("train.steps", "7", "--steps");
        layers.set("select.rule", "thesis", "--select");
        let Settings { train, select, .. } = layers.resolve().unwrap();
        assert_eq!((train.steps, train.seed, train.holdout), (7, 6, 0.0));
        assert_eq!((select.min_games, select.max_games), (7, 1000));
    }

    #[test]
    fn every_preset_and_rule_survives_being_written_and_read() {
        let mut documents = Vec::new();
        for (task, presets) in PRESETS {
            for (preset, _) in *presets {
                documents.push(format!("task = '{task}'\npreset = '{preset}'"));
            }
        }
        for (rule, _) in RULES {
            documents.push(format!("select.rule = '{rule}'"));
        }
        for text in documents {
            let settings = Settings::from_toml(&text).unwrap();
            assert_eq!(Settings::from_toml(&settings.to_toml().unwrap()).unwrap(), settings);
        }
    }

    #[test]
    fn the_defaults_file_has_every_setting() {
        let keys = |text: &str| {
            flatten(text.parse().unwrap()).into_iter().map(|(key, _)| key).collect::<BTreeSet<_>>()
        };
        assert_eq!(keys(&Settings::defaults().unwrap().to_toml().unwrap()), keys(DEFAULTS));
    }

    #[test]
    fn the_published_experiment_resolves_for_each_of_its_models() {
        let mut layers = Layers::default();
        layers.document(include_str!("../../configs/thesis.toml"), "thesis.toml").unwrap();
        layers.set("preset", "thesis-768-no-clock", "--preset");
        let Settings { preset, model, batch, select, .. } = layers.resolve().unwrap();
        assert_eq!((&*preset, model.clocks, model.thesis.filters), ("thesis-768-no-clock", false, 80));
        assert_eq!((batch.players, batch.games, batch.window, select.max_games), (15, 30, 32, 1000));
    }

    #[test]
    fn lists_and_dates_are_read_as_typed() {
        assert_eq!(
            with("select.speeds", "blitz, rapid").unwrap().select.speeds,
            [Speed::Blitz, Speed::Rapid]
        );
        assert_eq!(with("evaluate.query_games", "[3, 4]").unwrap().evaluate.query_games, [3, 4]);
        assert_eq!(
            Settings::from_toml("select.since = 2022-03-05").unwrap(),
            with("select.since", "2022-03-05").unwrap()
        );
    }

    #[test]
    fn no_bound_and_no_list_can_be_asked_for_and_any_stored_selection_opens() {
        assert_eq!(with("select.rating_above", "-inf").unwrap(), Settings::defaults().unwrap());
        assert_eq!(with("select.players", "[]").unwrap(), Settings::defaults().unwrap());
        Settings::from_toml("select = { rating_above = inf, players = [''] }").unwrap();
    }

    #[test]
    fn mistakes_name_the_key() {
        for (key, text, expected) in [
            ("train.stpes", "1", "did you mean train.steps?"),
            ("train.steps", "many", "train.steps = \"many\" in --set: invalid type"),
            ("train.steps", "0", "expected a value from 1"),
            ("train.holdout", "nan", "expected a number"),
            ("select.since", "03/05/2022", "expected a date"),
            ("model.moves.filters", "12", "model.moves.filters = 12 in --set: expected a multiple of 8"),
            ("model.compact.phases", "5, 5", "expected rising numbers"),
            ("model.outcome.cells", "8, 0", "expected a value from 1 to 2048"),
            ("evaluate.query_games", "[]", "expected at least one number"),
            ("select.rating_above", "inf", "select.rating_above = inf: expected a finite number"),
            ("select.lost_share_below", "-inf", "select.lost_share_below = -inf: expected a finite number"),
            ("optimiser.learning_rate", "inf", "expected a value from"),
            ("select.players", "", "stands for nobody"),
            ("select.players", "alder,", "stands for nobody"),
            ("select.players", "alder, ?", "stands for nobody"),
            ("select.players", "[' ']", "stands for nobody"),
            ("preset", "huge", "choose from compact"),
        ] {
            let error = with(key, text).unwrap_err();
            assert!(error.is::<Usage>(), "{error}");
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
