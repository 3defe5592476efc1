//! What a checkpoint or a model file says of itself, in each version of the format.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Model, ModelConfig, MoveConfig, OutcomeConfig, StyleConfig, Task, Usage, limits};

/// All that is needed to use a model file's tensors alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    /// The task, and the network's shape.
    #[serde(flatten)]
    pub config: ModelConfig,
    /// What it was trained with.
    #[serde(default)]
    pub assets: ModelAssets,
    /// The steps that it has been trained for.
    pub step: u64,
    /// Its validation had stopped improving, so its run is over.
    pub has_stopped_early: bool,
}

/// The checksums of the files that a move model's run was given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelAssets {
    /// The style model whose vectors it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub style: Option<String>,
    /// The network that it started from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
}

/// Format version 1 held the whole of `[model]`, with the checksums among the settings.
#[derive(Deserialize)]
struct Version1 {
    task: Task,
    model: Model,
    step: u64,
    has_stopped_early: bool,
}

impl ModelInfo {
    /// Of a model of `task` that has been trained for `step` steps.
    pub fn new(task: Task, model: &Model, step: u64) -> Self {
        let checksum = |setting: &String| (!setting.is_empty()).then(|| setting.clone());
        let assets = ModelAssets { style: checksum(&model.moves.style), base: checksum(&model.moves.base) };
        Self { config: model.config(task), assets, step, has_stopped_early: false }
    }

    /// Reads what a file of `format_version` holds, and checks it against the limits that a user's settings have.
    pub fn from_stored(stored: Value, format_version: u32) -> Result<Self> {
        let info = if format_version == 1 {
            let old: Version1 = serde_json::from_value(stored)?;
            Self { has_stopped_early: old.has_stopped_early, ..Self::new(old.task, &old.model, old.step) }
        } else {
            serde_json::from_value(stored)?
        };
        limits::check(&info.config)?;
        Ok(info)
    }

    /// Refuses the model of another task. Messages call its file `name`.
    pub fn expect(&self, task: Task, name: &str) -> Result<()> {
        if self.config.task() == task { Ok(()) } else { Err(self.wrong_task(task, name)) }
    }

    /// The configuration, if it is a style model.
    pub fn style(&self, name: &str) -> Result<&StyleConfig> {
        let ModelConfig::Style(config) = &self.config else { return Err(self.wrong_task(Task::Style, name)) };
        Ok(config)
    }

    /// The configuration, if it is a move model.
    pub fn moves(&self, name: &str) -> Result<&MoveConfig> {
        let ModelConfig::Moves(config) = &self.config else { return Err(self.wrong_task(Task::Moves, name)) };
        Ok(config)
    }

    /// The configuration, if it is an outcome model.
    pub fn outcome(&self, name: &str) -> Result<&OutcomeConfig> {
        let ModelConfig::Outcome(config) = &self.config else {
            return Err(self.wrong_task(Task::Outcome, name));
        };
        Ok(config)
    }

    fn wrong_task(&self, needed: Task, name: &str) -> anyhow::Error {
        let found = self.config.task().name();
        Usage(format!("{name} is from `train {found}`, and one from `train {}` is needed", needed.name()))
            .into()
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use safetensors::SafeTensors;
    use serde_json::json;
    use walkdir::WalkDir;

    use super::*;
    use crate::{Settings, StyleNetworkConfig};

    struct StoredModel {
        name: String,
        format_version: u32,
        info: Value,
    }

    /// Every model and checkpoint under tests/stored.
    fn stored_models() -> Vec<StoredModel> {
        let mut models = Vec::new();
        for entry in WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored")) {
            let path = entry.unwrap().into_path();
            if path.extension().is_none_or(|extension| extension != "safetensors") {
                continue;
            }
            let (_, metadata) = SafeTensors::read_metadata(&fs::read(&path).unwrap()).unwrap();
            let header: Value = metadata.metadata().as_ref().unwrap()["chessprint"].parse().unwrap();
            if header["info"].get("task").is_some() {
                models.push(StoredModel {
                    name: path.display().to_string(),
                    format_version: header["format_version"].as_u64().unwrap() as u32,
                    info: header["info"].clone(),
                });
            }
        }
        models
    }

    /// In tests `Compact` has the setting `added_later`, which no file has ever held.
    #[test]
    fn every_stored_model_opens_after_a_setting_is_added() {
        let mut versions_with_compact = Vec::new();
        for StoredModel { name, format_version, info } in stored_models() {
            let opened = ModelInfo::from_stored(info.clone(), format_version).expect(&name);
            if let ModelConfig::Style(style) = opened.config
                && let StyleNetworkConfig::Compact { compact } = style.network
            {
                assert_eq!(compact.added_later, 7, "{name}");
                assert_eq!(compact.width, info["model"]["compact"]["width"], "{name}");
                versions_with_compact.push(format_version);
            }
        }
        assert!(versions_with_compact.contains(&1));
        assert!(versions_with_compact.contains(&2));
    }

    #[test]
    fn version_1_keeps_its_own_network_and_moves_its_checksums_apart() {
        let stored =
            stored_models().into_iter().find(|model| model.name.ends_with("1/moves/model.safetensors"));
        let old = stored.unwrap().info;
        let new = serde_json::to_value(ModelInfo::from_stored(old.clone(), 1).unwrap()).unwrap();

        let mut moves = old["model"]["moves"].as_object().unwrap().clone();
        let style = moves.remove("style").unwrap();
        moves.remove("base");
        let added_in_version_2 = json!({
            "value_filters": 0,
            "value_width": 128,
            "think_time": false,
            "flipped_share": 0.0,
            "lookahead": false,
            "adapter_rank": 0,
            "family": [],
            "family_share": 0.0,
            "maia3": crate::Maia3::default(),
        });
        moves.extend(added_in_version_2.as_object().unwrap().clone());
        let model = json!({"clocks": true, "embedding": old["model"]["embedding"], "moves": moves});
        assert_eq!(
            new,
            json!({"task": "moves", "model": model, "assets": {"style": style}, "step": 40, "has_stopped_early": false})
        );
    }

    #[test]
    fn a_style_model_holds_no_other_network() {
        let settings = Settings::from_toml("preset = 'thesis-small'").unwrap();
        let info = ModelInfo::new(Task::Style, &settings.model, 3);
        let stored = serde_json::to_value(&info).unwrap();
        let keys: Vec<_> = stored["model"].as_object().unwrap().keys().collect();
        assert_eq!(keys, ["network", "thesis", "clocks", "embedding", "repertoire"]);
        assert_eq!(ModelInfo::from_stored(stored, 2).unwrap(), info);
    }

    #[test]
    fn a_size_out_of_range_is_refused_by_name() {
        let model = json!({"network": "compact", "compact": {"width": 1_000_000}});
        let stored = json!({"task": "style", "model": model, "step": 1, "has_stopped_early": false});
        let error = ModelInfo::from_stored(stored, 2).unwrap_err().to_string();
        assert!(error.contains("compact.width: expected a value from 2 to 4096"), "{error}");
    }
}
