//! The files under `configs/`, which are built into the program.

/// Each named file of a folder, as its name and its text.
macro_rules! embedded {
    ($folder:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../configs/", $folder, "/", $name, ".toml")))),*]
    };
}

/// Things to choose from by name. The first is the default.
pub type Options<T> = &'static [(&'static str, T)];

pub const DEFAULTS: &str = include_str!("../../configs/defaults.toml");

/// Each task's presets.
pub const PRESETS: Options<Options<&str>> = &[
    (
        "style",
        embedded!("presets/style":
            "compact", "compact-long", "compact-gpu", "demo", "thesis-small", "thesis-small-no-clock",
            "thesis-512", "thesis-512-no-clock", "thesis-768", "thesis-768-no-clock"
        ),
    ),
    (
        "moves",
        embedded!("presets/moves": "compact", "tune", "population", "person", "mimic", "maia3-5m", "thesis-adamw", "thesis-sgd", "thesis-small"),
    ),
    ("outcome", embedded!("presets/outcome": "compact", "content", "fusion")),
];

/// The rules that select players.
pub const RULES: Options<&str> = embedded!("select": "active", "thesis", "all");
