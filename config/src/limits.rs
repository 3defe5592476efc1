//! The rules that fields declare with `#[garde(custom(...))]`.

use std::fmt::Display;

use anyhow::{Result, bail};
use garde::{Error, Validate};

/// The value must lie from `low` to `high`, both included.
pub(crate) fn within<T: PartialOrd + Display>(low: T, high: T) -> impl Fn(&T, &()) -> garde::Result {
    move |value, ()| require(low <= *value && *value <= high, || format!("a value from {low} to {high}"))
}

/// Convolutions work on eight channels at a time.
pub(crate) fn multiple_of_8(value: &usize, (): &()) -> garde::Result {
    require(value.is_multiple_of(8), || "a multiple of 8".into())
}

/// The list must have from `fewest` to `most` numbers.
pub(crate) fn count_within<T>(fewest: usize, most: usize) -> impl Fn(&Vec<T>, &()) -> garde::Result {
    move |list, ()| {
        require((fewest..=most).contains(&list.len()), || format!("from {fewest} to {most} numbers"))
    }
}

pub(crate) fn not_empty<T>(list: &[T], (): &()) -> garde::Result {
    require(!list.is_empty(), || "at least one number".into())
}

pub(crate) fn rising<T: PartialOrd>(list: &[T], (): &()) -> garde::Result {
    require(list.is_sorted_by(|earlier, later| earlier < later), || "rising numbers".into())
}

fn require(holds: bool, expected: impl FnOnce() -> String) -> garde::Result {
    if holds { Ok(()) } else { Err(Error::new(format!("expected {}", expected()))) }
}

/// Fails with the first field that breaks its rule.
pub(crate) fn check(section: &impl Validate<Context = ()>) -> Result<()> {
    if let Err(report) = section.validate()
        && let Some((field, error)) = report.iter().next()
    {
        bail!("{field}: {error}");
    }
    Ok(())
}
