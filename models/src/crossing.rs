//! From a few small facts to rows of a table, which is how the compact networks are told things.

/// Declares a function from facts to one row for each product of `value; number of values`, with the number of
/// products and of rows. A row is in range whatever the values are.
macro_rules! crossed {
    ($count:ident, $rows:ident, fn $name:ident($it:ident: $facts:ty) { $([$($value:expr; $size:expr),+]),+ $(,)? }) => {
        pub const $count: usize = [$(1 $(* $size)+),+].len();
        pub const $rows: usize = 0 $(+ 1 $(* $size)+)+;

        #[inline(always)]
        fn $name($it: $facts) -> [u32; $count] {
            let mut end = 0;
            [$({
                let (start, mut index) = (end, 0);
                $(index = index * $size + usize::from($value).min($size - 1);)+
                end = start + 1 $(* $size)+;
                (start + index).min(end) as u32
            }),+]
        }
    };
}
pub(crate) use crossed;

/// How many of the rising `edges` a value has reached. NaN has a bucket of its own, after the rest.
#[inline(always)]
pub fn bucket(value: f32, edges: &[f32]) -> usize {
    if value.is_nan() { edges.len() + 1 } else { edges.iter().filter(|&&edge| value >= edge).count() }
}
