use std::str::FromStr;

/// One of several equal shares of some work, written `I/N` with I from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    index: usize,
    count: usize,
}

impl Partition {
    /// All of it.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Its place among the shares, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// The items that fall to this share.
    pub fn of<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.index).step_by(self.count)
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let share =
            numbers.map(|(index, count)| Self { index, count }).filter(|share| share.index < share.count);
        share.ok_or("expected I/N with I from 0 to N-1, such as 0/4")
    }
}
