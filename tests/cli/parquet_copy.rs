//! Writing games as Lichess's Parquet copy has them.

use std::sync::Arc;

use arrow_array::{ArrayRef, Date32Array, Int16Array, RecordBatch, StringArray, Time32MillisecondArray};
use chrono::{NaiveDate, NaiveTime, Timelike};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

/// `pgn` has one tag on each line, and a blank line before and after each game's moves.
pub fn to_parquet(pgn: &str, rows_per_group: usize) -> Vec<u8> {
    let sections: Vec<_> = pgn.trim_end().split("\n\n").collect();
    let tag = |name: &str| {
        let prefix = format!("[{name} \"");
        let games = sections.iter().step_by(2);
        games.map(move |tags| tags.lines().find_map(|line| line.strip_prefix(&prefix)?.strip_suffix("\"]")))
    };
    let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
    for name in ["Event", "Site", "White", "Black", "Result", "WhiteTitle", "BlackTitle"] {
        columns.push((name, Arc::new(tag(name).collect::<StringArray>())));
    }
    for name in ["WhiteElo", "BlackElo", "WhiteRatingDiff"] {
        columns.push((name, Arc::new(tag(name).map(|value| value?.parse().ok()).collect::<Int16Array>())));
    }
    let days =
        tag("UTCDate").map(|date| Some(NaiveDate::parse_from_str(date?, "%Y.%m.%d").ok()?.to_epoch_days()));
    columns.push(("UTCDate", Arc::new(days.collect::<Date32Array>())));
    let times = tag("UTCTime")
        .map(|time| Some(1000 * time?.parse::<NaiveTime>().ok()?.num_seconds_from_midnight() as i32));
    columns.push(("UTCTime", Arc::new(times.collect::<Time32MillisecondArray>())));
    columns.push(("TimeControl", Arc::new(tag("TimeControl").collect::<StringArray>())));
    columns.push(("movetext", Arc::new(StringArray::from_iter_values(sections.iter().skip(1).step_by(2)))));

    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(rows_per_group)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
