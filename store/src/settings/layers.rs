use std::path::Path;

use anyhow::{Context, Result};
use toml::{Table, Value};

use super::{Settings, limits};
use crate::{Usage, misuse};

macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../configs/", $folder, "/", $name, ".toml")))),*]
    };
}

const DEFAULTS: &str = include_str!("../../../configs/defaults.toml");
/// Each task's presets, with their texts. The first is its default.
const PRESETS: &[(&str, &[(&str, &str)])] = &[
    (
        "style",
        embedded!("presets/style":
            "compact", "compact-long", "compact-gpu", "demo", "thesis-small", "thesis-small-no-clock",
            "thesis-512", "thesis-512-no-clock", "thesis-768", "thesis-768-no-clock"
        ),
    ),
    (
        "moves",
        embedded!("presets/moves": "compact", "tune", "mimic", "thesis-adamw", "thesis-sgd", "thesis-small"),
    ),
    ("outcome", embedded!("presets/outcome": "compact", "content", "fusion")),
];
const RULES: &[(&str, &str)] = embedded!("select": "active", "thesis", "all");

const PREFIX: &str = "CHESSPRINT_";
/// Variables that the program reads, but that are not settings.
const OTHER_VARIABLES: &[&str] = &["CHESSPRINT_TOKEN", "CHESSPRINT_LOG", "CHESSPRINT_LOG_FORMAT"];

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

impl Layers {
    /// Adds a TOML file.
    pub fn file(&mut self, path: &Path) -> Result<()> {
        let bytes =
            std::fs::read(path).map_err(|error| Usage(format!("cannot read {}: {error}", path.display())))?;
        self.document(
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'),
            &path.display().to_string(),
        )
    }

    /// Adds TOML text, which messages call `origin`.
    pub fn document(&mut self, text: &str, origin: &str) -> Result<()> {
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = text.as_bytes().iter().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|&&byte| byte == b'\n').count();
            Usage(format!("{origin}, line {line}: {}", error.message()))
        })?;
        let assignment = |(key, value)| Assignment { key, value: Given::Typed(value), origin: origin.into() };
        self.assignments.extend(flatten(table).into_iter().map(assignment));
        Ok(())
    }

    /// Adds variables such as `CHESSPRINT_TRAIN_STEPS`. Unknown ones only warn: Kubernetes injects some.
    pub fn variables(&mut self, variables: impl Iterator<Item = (String, String)>) -> Result<()> {
        let keys = flatten(DEFAULTS.parse()?);
        for (name, text) in variables.filter(|(name, _)| name.starts_with(PREFIX)) {
            match keys.iter().find(|(key, _)| key.replace('.', "_").to_uppercase() == name[PREFIX.len()..]) {
                Some((key, _)) => self.set(key, &text, &name),
                None if OTHER_VARIABLES.contains(&name.as_str()) => {}
                None => tracing::warn!("ignoring the variable {name}, which names no setting"),
            }
        }
        Ok(())
    }

    /// Adds one setting from a flag.
    pub fn set(&mut self, key: &str, text: &str, origin: &str) {
        self.assignments.push(Assignment {
            key: key.into(),
            value: Given::Text(text.into()),
            origin: origin.into(),
        });
    }

    /// Adds a list of texts, which may hold commas, from a flag.
    pub fn set_list(&mut self, key: &str, items: &[String], origin: &str) {
        let value = Given::Typed(items.to_vec().into());
        self.assignments.push(Assignment { key: key.into(), value, origin: origin.into() });
    }

    /// Adds the settings whose keys start with `prefix`.
    pub fn inherit(&mut self, settings: &Settings, prefix: &str) -> Result<()> {
        let mut all = Self::default();
        all.document(&settings.to_toml()?, "the earlier run")?;
        self.assignments
            .extend(all.assignments.into_iter().filter(|assignment| assignment.key.starts_with(prefix)));
        Ok(())
    }

    /// These, with `upper` laid over them.
    pub fn under(mut self, upper: Self) -> Self {
        self.assignments.extend(upper.assignments);
        self
    }

    /// Lays these over the defaults, the preset and the selection rule, and checks the result.
    pub fn resolve(&self) -> Result<Settings> {
        let mut built_in = Self::default();
        built_in.preset(self, self.chosen("task", PRESETS)?)?;
        built_in.document(self.chosen("select.rule", RULES)?, "the selection rule")?;
        let mut table: Table = DEFAULTS.parse()?;
        for assignment in built_in.assignments.iter().chain(&self.assignments) {
            assignment.apply(&mut table)?;
        }
        let settings = table.try_into()?;
        limits::check_together(&settings)?;
        Ok(settings)
    }

    /// Adds the preset that `chooser` names, over the one that it names in turn.
    fn preset(&mut self, chooser: &Self, presets: &[(&str, &str)]) -> Result<()> {
        let mut preset = Self::default();
        preset.document(chooser.chosen("preset", presets)?, "the preset")?;
        if preset.assignments.iter().any(|assignment| assignment.key == "preset") {
            self.preset(&preset, presets)?;
        }
        self.assignments.append(&mut preset.assignments);
        Ok(())
    }

    /// The option that the last assignment to `key` names, else of the first option.
    fn chosen<T: Copy>(&self, key: &str, options: &[(&str, T)]) -> Result<T> {
        let name =
            match self.assignments.iter().rfind(|assignment| assignment.key == key).map(|last| &last.value) {
                Some(Given::Text(name) | Given::Typed(Value::String(name))) => name.as_str(),
                _ => options[0].0,
            };
        let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
        let found = options.iter().find(|(known, _)| *known == name).map(|(_, text)| *text);
        Ok(found.ok_or_else(|| Usage(format!("unknown {key} {name:?}: choose from {}", names.join(", "))))?)
    }
}

impl Assignment {
    fn apply(&self, table: &mut Table) -> Result<()> {
        let Self { key, origin, .. } = self;
        let Some(slot) = leaf(table, key) else {
            let hint = nearest_key(key)?
                .map_or("`chessprint config` lists them".into(), |near| format!("did you mean {near}?"));
            misuse!("unknown setting {key:?} in {origin}: {hint}");
        };
        let value = self.value.shaped_like(slot);
        *slot = value.clone();
        let wrong_type =
            || table.clone().try_into::<Settings>().err().map(|error| error.message().to_owned());
        if let Some(fault) = wrong_type().or_else(|| limits::fault(key, &value)) {
            misuse!("{key} = {value} in {origin}: {fault}");
        }
        Ok(())
    }
}

impl Given {
    fn shaped_like(&self, default: &Value) -> Value {
        let literal = |text: &str| text.trim().parse().unwrap_or_else(|_| Value::from(text.trim()));
        match (self, default) {
            (Self::Typed(Value::Datetime(date)), Value::String(_)) => date.to_string().into(),
            (Self::Typed(Value::Integer(year)), Value::String(_)) => year.to_string().into(),
            (Self::Typed(value), _) => value.clone(),
            (Self::Text(text), Value::String(_)) => Some(literal(text))
                .filter(|value| value.is_str() && text.starts_with('"'))
                .unwrap_or(text.as_str().into()),
            (Self::Text(text), Value::Array(_)) => {
                text.parse().ok().filter(Value::is_array).unwrap_or_else(|| {
                    let items =
                        text.trim_matches(['[', ']']).split(',').filter(|item| !item.trim().is_empty());
                    Value::Array(items.map(literal).collect())
                })
            }
            (Self::Text(text), Value::Float(_)) => text.parse().map_or_else(|_| literal(text), Value::Float),
            (Self::Text(text), _) => literal(text),
        }
    }
}

fn leaf<'a>(table: &'a mut Table, key: &str) -> Option<&'a mut Value> {
    match key.split_once('.') {
        Some((section, rest)) => leaf(table.get_mut(section)?.as_table_mut()?, rest),
        None => table.get_mut(key).filter(|value| !value.is_table()),
    }
}

fn nearest_key(wrong: &str) -> Result<Option<String>> {
    let distance = |key: &str| {
        let last = key.rsplit('.').next().unwrap_or(key);
        strsim::damerau_levenshtein(key, wrong).min(strsim::damerau_levenshtein(last, wrong))
    };
    let keys = flatten(DEFAULTS.parse().context("the defaults")?).into_iter().map(|(key, _)| key);
    Ok(keys.min_by_key(|key| distance(key)).filter(|key| distance(key) <= 2))
}

/// Each value under its dotted key.
pub(super) fn flatten(table: Table) -> Vec<(String, Value)> {
    let entries = |(name, value): (String, Value)| match value {
        Value::Table(inner) => {
            flatten(inner).into_iter().map(|(key, value)| (format!("{name}.{key}"), value)).collect()
        }
        value => vec![(name, value)],
    };
    table.into_iter().flat_map(entries).collect()
}

#[cfg(test)]
mod tests {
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
        let presets = PRESETS.iter().flat_map(|(task, presets)| {
            presets.iter().map(move |(preset, _)| format!("task = '{task}'\npreset = '{preset}'"))
        });
        for text in presets.chain(RULES.iter().map(|(rule, _)| format!("select.rule = '{rule}'"))) {
            let settings = Settings::from_toml(&text).unwrap();
            assert_eq!(Settings::from_toml(&settings.to_toml().unwrap()).unwrap(), settings);
        }
    }

    #[test]
    fn the_published_experiment_resolves_for_each_of_its_models() {
        let mut layers = Layers::default();
        layers.document(include_str!("../../../configs/thesis.toml"), "thesis.toml").unwrap();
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
    fn mistakes_name_the_key() {
        for (key, text, expected) in [
            ("train.stpes", "1", "did you mean train.steps?"),
            ("train.steps", "many", "train.steps = \"many\" in --set: invalid type"),
            ("train.steps", "0", "expected a value from 1"),
            ("train.holdout", "nan", "expected a number"),
            ("select.since", "03/05/2022", "expected a date"),
            ("preset", "huge", "choose from compact"),
        ] {
            let error = with(key, text).unwrap_err();
            assert!(error.is::<Usage>() && error.to_string().contains(expected), "{error}");
        }
    }
}
