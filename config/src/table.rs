//! Settings as TOML values under dotted keys, such as `train.steps`.

use std::collections::HashMap;

use anyhow::Result;
use serde::Serialize;
use toml::{Table, Value};

/// A setting that has changed. Its values are written as in TOML.
#[derive(Debug, PartialEq)]
pub struct Difference {
    /// Such as `train.steps`.
    pub key: String,
    /// The earlier value.
    pub was: String,
    /// The later value.
    pub now: String,
}

/// Each key that both have with different values, in the order of `earlier`.
pub fn differences<T: Serialize>(earlier: &T, later: &T) -> Result<Vec<Difference>> {
    let later: HashMap<_, _> = flatten(Table::try_from(later)?).into_iter().collect();
    let mut differences = Vec::new();
    for (key, was) in flatten(Table::try_from(earlier)?) {
        if let Some(now) = later.get(&key)
            && *now != was
        {
            differences.push(Difference { was: was.to_string(), now: now.to_string(), key });
        }
    }
    Ok(differences)
}

/// Each value under its dotted key.
pub(crate) fn flatten(table: Table) -> Vec<(String, Value)> {
    let mut entries = Vec::new();
    for (name, value) in table {
        match value {
            Value::Table(section) => {
                for (key, value) in flatten(section) {
                    entries.push((format!("{name}.{key}"), value));
                }
            }
            value => entries.push((name, value)),
        }
    }
    entries
}

/// The value under a dotted key. `None` if there is none, or if the key names a whole section.
pub(crate) fn value_mut<'a>(table: &'a mut Table, key: &str) -> Option<&'a mut Value> {
    match key.split_once('.') {
        Some((section, rest)) => value_mut(table.get_mut(section)?.as_table_mut()?, rest),
        None => table.get_mut(key).filter(|value| !value.is_table()),
    }
}
