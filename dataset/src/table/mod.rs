//! Tables with a game in each row: CSV, rows as JSON, and Parquet.
//!
//! A column's name says which [`Field`] of a game it holds. A row then becomes a game without being written as PGN.

mod arrow_rows;
mod field;
mod row;
mod text_rows;

pub(crate) use arrow_rows::ArrowRows;
pub(crate) use field::{Field, Layout};
pub(crate) use row::{as_whole_number, whole_number};
pub(crate) use text_rows::TextRows;
