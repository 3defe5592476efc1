use std::{
    fs,
    path::{Path, PathBuf},
};

use chessprint::{Options, Task, TrainRequest};
use tempfile::TempDir;

/// A temporary folder with a copy of the tiny dataset of simulated players that format version 1 stored.
pub struct Project(TempDir);

pub fn stored(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(path)
}

/// For networks that train in a moment.
pub fn tiny(steps: u64) -> Options {
    Options::new()
        .config_file(stored("tiny.toml"))
        .unwrap()
        .set("train.steps", steps)
        .set("runtime.device", "cpu")
}

impl Project {
    pub fn new() -> Self {
        let project = Self(TempDir::new().unwrap());
        fs::create_dir(project.path("data")).unwrap();
        for entry in fs::read_dir(stored("1/data")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), project.path("data").join(entry.file_name())).unwrap();
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// For a run called `name`.
    pub fn training(&self, task: Task, name: &str) -> TrainRequest {
        TrainRequest::new(task, self.path("data"), self.path(name))
    }

    /// The bytes of a run's finished model.
    pub fn model(&self, run: &str) -> Vec<u8> {
        fs::read(self.path(run).join("model.safetensors")).unwrap()
    }
}
