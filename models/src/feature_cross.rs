//! Categorical features, and their crosses as rows of one embedding table.
//!
//! A feature cross has a row for each combination of its features' values. The compact networks look up one row for
//! each cross, and add the rows.

use shakmaty::Role;

/// Declares a function from features to one table row for each cross, and constants for the number of crosses and
/// the number of rows in the table.
///
/// A cross is written `[value; number of values, ...]`, with the most significant feature first. The crosses' rows
/// follow each other in the table, so their order and sizes are part of a model's file format. A value that is too
/// large counts as the largest, so that a row is in range whatever the input.
macro_rules! feature_crosses {
    (
        crosses: $crosses:ident,
        rows: $rows:ident,
        fn $name:ident($($argument:ident: $type:ty),+) {
            $([$($value:expr; $size:expr),+]),+ $(,)?
        }
    ) => {
        pub const $crosses: usize = [$(1 $(* $size)+),+].len();
        pub const $rows: usize = 0 $(+ 1 $(* $size)+)+;

        #[inline(always)]
        fn $name($($argument: $type),+) -> [u32; $crosses] {
            let mut rows_so_far = 0;
            let rows = [$({
                let mut index = 0;
                $(index = index * $size + usize::from($value).min($size - 1);)+
                let row = rows_so_far + index;
                rows_so_far += 1 $(* $size)+;
                row as u32
            }),+];
            debug_assert_eq!(rows_so_far, $rows);
            rows
        }
    };
}
pub(crate) use feature_crosses;

/// How many of the ascending `edges` a value has reached. NaN has a bucket of its own, after the rest, so there are
/// `edges.len() + 2` buckets.
#[inline(always)]
pub fn bucket(value: f32, edges: &[f32]) -> usize {
    if value.is_nan() { edges.len() + 1 } else { edges.iter().filter(|&&edge| value >= edge).count() }
}

/// From 0 for a pawn to 5 for a king.
#[inline(always)]
pub fn role_index(role: Role) -> usize {
    role as usize - 1
}

/// 0 for no piece, then from 1 for a pawn to 5 for a queen.
#[inline(always)]
pub fn optional_role_index(role: Option<Role>) -> usize {
    role.map_or(0, |role| role as usize)
}
