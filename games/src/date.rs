use std::fmt;

use bytemuck::{Pod, Zeroable};
use chrono::{DateTime, Datelike, NaiveDate, Timelike};

use crate::text::parse_digits;

/// What a [`Timestamp`] multiplies its date by, to make room for `hhmmss`.
const DATE_SCALE: u64 = 1_000_000;

/// A date as far as it is known, held as the number `yyyymmdd` with zeros for unknown parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Date(u32);

/// A calendar month, held as the number `yyyymm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Month(u32);

/// When a game began, held as the number `yyyymmddhhmmss`, so that it sorts by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Timestamp(u64);

impl Date {
    /// Sorts before every known date.
    pub const UNKNOWN: Self = Self(0);

    /// Reads year, month and day in that order with any of `.-/` between them; later parts may be
    /// missing or `??`. A date that ends in its year is read only where the order cannot matter.
    ///
    /// ```
    /// use chessprint_games::Date;
    /// assert_eq!(Date::parse(b"2022.03.05").unwrap().to_string(), "2022-03-05");
    /// assert_eq!(Date::parse(b"2018.??.??").unwrap().to_string(), "2018");
    /// assert_eq!(Date::parse(b"25/03/2022").unwrap().to_string(), "2022-03-25");
    /// assert_eq!(Date::parse(b"05/03/2022").unwrap().to_string(), "2022");
    /// ```
    pub fn parse(text: &[u8]) -> Option<Self> {
        let without_time = text.trim_ascii().split(|byte| matches!(byte, b'T' | b' ')).next()?;
        let mut parts = without_time.split(|byte| matches!(byte, b'.' | b'-' | b'/'));
        let first = parts.next()?;
        let second = parts.next().unwrap_or(b"");
        let third = parts.next().unwrap_or(b"");
        if first.len() == 4 {
            Self::new(parse_digits(first)?, parse_part(second)?, parse_part(third)?)
        } else if first.len() == 8 && third.is_empty() {
            let unchecked = Self(parse_digits(first)?);
            Self::new(unchecked.year(), unchecked.month_of_year(), unchecked.day())
        } else if third.len() == 4 {
            Self::from_year_last(parse_part(first)?, parse_part(second)?, parse_digits(third)?)
        } else {
            None
        }
    }

    /// `None` unless the calendar has such a date. A month or day of 0 is unknown.
    fn new(year: u32, month: u32, day: u32) -> Option<Self> {
        let day = if month == 0 { 0 } else { day };
        let exists = NaiveDate::from_ymd_opt(year as i32, month.max(1), day.max(1)).is_some();
        if !exists || !(1..=9999).contains(&year) {
            return None;
        }
        Some(Self(year * 10_000 + month * 100 + day))
    }

    /// From days since 1970.
    pub fn from_unix_days(days: i32) -> Option<Self> {
        let date = NaiveDate::from_epoch_days(days)?;
        let year = u32::try_from(date.year()).ok().filter(|year| (1..=9999).contains(year))?;
        Some(Self(year * 10_000 + date.month() * 100 + date.day()))
    }

    /// From day and month in either order. If the order is ambiguous, only the year is kept.
    fn from_year_last(first: u32, second: u32, year: u32) -> Option<Self> {
        if first > 12 || first == second {
            Self::new(year, second, first)
        } else if second > 12 {
            Self::new(year, first, second)
        } else {
            Self::new(year, 0, 0)
        }
    }

    fn year(self) -> u32 {
        self.0 / 10_000
    }

    /// From 1, or 0 if it is unknown.
    fn month_of_year(self) -> u32 {
        self.0 / 100 % 100
    }

    /// From 1, or 0 if it is unknown.
    fn day(self) -> u32 {
        self.0 % 100
    }

    /// Whether year, month and day are all known.
    pub fn is_complete(self) -> bool {
        self.day() != 0
    }

    /// The month that holds this date.
    pub fn month(self) -> Month {
        Month(self.0 / 100)
    }

    /// A bound at or after every day that this date may stand for: `2022` reaches to 31 December.
    pub fn latest(self) -> Self {
        const LAST_DAY: u32 = 31;
        const DECEMBER_31: u32 = 1231;
        if self.month_of_year() == 0 {
            Self(self.0 + DECEMBER_31)
        } else if self.day() == 0 {
            Self(self.0 + LAST_DAY)
        } else {
            self
        }
    }

    /// This date at the time of day that `time` starts with (`hh:mm` or `hh:mm:ss`), else at midnight.
    pub fn at(self, time: &[u8]) -> Timestamp {
        let mut fields = time.split(|byte| !byte.is_ascii_digit()).map(parse_digits);
        let mut next_below = |limit| fields.next().flatten().filter(|&value| value < limit).unwrap_or(0);
        let hour = next_below(24);
        let minute = next_below(60);
        let second = next_below(60);
        Timestamp::new(self, hour, minute, second)
    }
}

/// A month or a day, which is 0 if it is missing or written as question marks.
fn parse_part(text: &[u8]) -> Option<u32> {
    if text.iter().all(|&byte| byte == b'?') { Some(0) } else { parse_digits(text) }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}", self.year())?;
        for part in [self.month_of_year(), self.day()] {
            if part == 0 {
                break;
            }
            write!(f, "-{part:02}")?;
        }
        Ok(())
    }
}

impl Month {
    /// Sorts after every other month.
    pub const LAST: Self = Self(999_912);

    /// Reads exactly `yyyy-mm`.
    pub fn parse(text: &str) -> Option<Self> {
        let month = Date::parse(text.as_bytes())?.month();
        let is_exact = text.len() == "yyyy-mm".len() && month.to_string() == text;
        is_exact.then_some(month)
    }

    /// The month after this one.
    pub fn next(self) -> Self {
        let year = self.0 / 100;
        let is_december = self.0 % 100 == 12;
        if is_december { Self((year + 1) * 100 + 1) } else { Self(self.0 + 1) }
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Date(self.0 * 100).fmt(f)
    }
}

impl Timestamp {
    fn new(date: Date, hour: u32, minute: u32, second: u32) -> Self {
        Self(u64::from(date.0) * DATE_SCALE + u64::from(hour * 10_000 + minute * 100 + second))
    }

    /// From milliseconds since 1970, in UTC.
    pub fn from_unix_milliseconds(milliseconds: i64) -> Option<Self> {
        let time = DateTime::from_timestamp_millis(milliseconds)?;
        let date = Date::new(u32::try_from(time.year()).ok()?, time.month(), time.day())?;
        Some(Self::new(date, time.hour(), time.minute(), time.second()))
    }

    /// From a date and time with its offset, such as `2022-03-04T23:06:07-05:00`, in UTC.
    pub fn from_rfc_3339(text: &str) -> Option<Self> {
        Self::from_unix_milliseconds(DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis())
    }

    /// The day.
    pub fn date(self) -> Date {
        Date((self.0 / DATE_SCALE) as u32)
    }

    /// The time of day as `hh:mm:ss`.
    pub fn time_of_day(self) -> String {
        let hour = self.0 / 10_000 % 100;
        let minute = self.0 / 100 % 100;
        let second = self.0 % 100;
        format!("{hour:02}:{minute:02}:{second:02}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn date(text: &str) -> Date {
        Date::parse(text.as_bytes()).unwrap()
    }

    #[test]
    fn impossible_and_unknown_dates_are_none() {
        for text in ["????.??.??", "", "2022.13.01", "2022.02.30", "0000.00.00", "yesterday", "1.2.3"] {
            assert_eq!(Date::parse(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn moments_sort_by_day_then_time() {
        assert!(date("2021.12.31").at(b"23:59:59") < date("2022-1-1").at(b""));
        assert!(date("20220101").at(b"9:05:00 PST") < date("2022.01.01").at(b"14:00"));
        assert_eq!(
            Timestamp::from_unix_milliseconds(1_646_474_400_000),
            Some(date("2022.03.05").at(b"10:00:00"))
        );
    }

    #[test]
    fn partial_dates_reach_to_their_end() {
        assert!(date("2022").latest() >= date("2022-12-31"));
        assert!(date("2022").latest() < date("2023"));
        assert!(date("2022-02").latest() >= date("2022-02-28"));
        assert!(date("2022-02").latest() < date("2022-03"));
        assert_eq!(Month::parse("2022-12").map(Month::next), Month::parse("2023-01"));
        assert_eq!(Month::parse("2022"), None);
    }
}
