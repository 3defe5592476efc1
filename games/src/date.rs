use std::fmt;

use bytemuck::{Pod, Zeroable};
use chrono::{DateTime, Datelike, NaiveDate, Timelike};

/// One to nine decimal digits.
pub(crate) fn number(digits: &[u8]) -> Option<u32> {
    if !(1..=9).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0')))
}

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
pub struct Moment(u64);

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
        let day_part = text.trim_ascii().split(|byte| matches!(byte, b'T' | b' ')).next()?;
        let mut parts = day_part.split(|byte| matches!(byte, b'.' | b'-' | b'/'));
        let (first, second, third) =
            (parts.next()?, parts.next().unwrap_or(b""), parts.next().unwrap_or(b""));
        let part = |text: &[u8]| if text.iter().all(|&byte| byte == b'?') { Some(0) } else { number(text) };
        match (first.len(), third.len()) {
            (4, _) => Self::new(number(first)?, part(second)?, part(third)?),
            (8, 0) => number(first).and_then(|all| Self::new(all / 10_000, all / 100 % 100, all % 100)),
            (_, 4) => match (part(first)?, part(second)?, number(third)?) {
                (day, month, year) if day > 12 || day == month => Self::new(year, month, day),
                (month, day, year) if day > 12 => Self::new(year, month, day),
                (_, _, year) => Self::new(year, 0, 0),
            },
            _ => None,
        }
    }

    fn new(year: u32, month: u32, day: u32) -> Option<Self> {
        let day = if month == 0 { 0 } else { day };
        let exists = NaiveDate::from_ymd_opt(year as i32, month.max(1), day.max(1)).is_some();
        (exists && (1..=9999).contains(&year)).then(|| Self(year * 10_000 + month * 100 + day))
    }

    /// Whether year, month and day are all known.
    pub fn is_complete(self) -> bool {
        !self.0.is_multiple_of(100)
    }

    /// The month that holds this date.
    pub fn month(self) -> Month {
        Month(self.0 / 100)
    }

    /// A bound at or after every day that this date may stand for: `2022` reaches to 31 December.
    pub fn latest(self) -> Self {
        match (self.0 / 100 % 100, self.0 % 100) {
            (0, _) => Self(self.0 + 1231),
            (_, 0) => Self(self.0 + 31),
            _ => self,
        }
    }

    /// This date at the time of day that `time` starts with (`hh:mm` or `hh:mm:ss`), else at midnight.
    pub fn at(self, time: &[u8]) -> Moment {
        let mut fields = time.split(|byte| !byte.is_ascii_digit()).map(number);
        let mut field =
            |limit| u64::from(fields.next().flatten().filter(|&value| value < limit).unwrap_or(0));
        Moment(u64::from(self.0) * 1_000_000 + field(24) * 10_000 + field(60) * 100 + field(60))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}", self.0 / 10_000)?;
        let known = [self.0 / 100 % 100, self.0 % 100].into_iter().take_while(|&part| part != 0);
        known.into_iter().try_for_each(|part| write!(f, "-{part:02}"))
    }
}

impl Month {
    /// Sorts after every other month.
    pub const LAST: Self = Self(999_912);

    /// Reads exactly `yyyy-mm`.
    pub fn parse(text: &str) -> Option<Self> {
        Date::parse(text.as_bytes())
            .map(Date::month)
            .filter(|month| month.to_string() == text && text.len() == 7)
    }

    /// The month after this one.
    pub fn next(self) -> Self {
        Self(if self.0 % 100 == 12 { self.0 + 89 } else { self.0 + 1 })
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Date(self.0 * 100).fmt(f)
    }
}

impl Moment {
    /// From milliseconds since 1970, in UTC.
    pub fn from_unix_milliseconds(milliseconds: i64) -> Option<Self> {
        let time = DateTime::from_timestamp_millis(milliseconds)?;
        let date = Date::new(u32::try_from(time.year()).ok()?, time.month(), time.day())?;
        Some(Self(
            u64::from(date.0) * 1_000_000
                + u64::from(time.hour() * 10_000 + time.minute() * 100 + time.second()),
        ))
    }

    /// The day.
    pub fn date(self) -> Date {
        Date((self.0 / 1_000_000) as u32)
    }

    /// The time of day as `hh:mm:ss`.
    pub fn time_of_day(self) -> String {
        format!("{:02}:{:02}:{:02}", self.0 / 10_000 % 100, self.0 / 100 % 100, self.0 % 100)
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
            Moment::from_unix_milliseconds(1_646_474_400_000),
            Some(date("2022.03.05").at(b"10:00:00"))
        );
    }

    #[test]
    fn partial_dates_reach_to_their_end() {
        assert!(date("2022").latest() >= date("2022-12-31") && date("2022").latest() < date("2023"));
        assert!(date("2022-02").latest() >= date("2022-02-28") && date("2022-02").latest() < date("2022-03"));
        assert_eq!(Month::parse("2022-12").map(Month::next), Month::parse("2023-01"));
        assert_eq!(Month::parse("2022"), None);
    }
}
