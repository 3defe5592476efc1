use std::str::FromStr;

/// One of several equal parts of some work, written `I/N` with I from 0.
///
/// ```
/// use chessprint_store::Partition;
/// let second_of_three: Partition = "1/3".parse().unwrap();
/// assert_eq!(second_of_three.of(0..7).collect::<Vec<_>>(), [1, 4]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partition {
    index: usize,
    count: usize,
}

impl Partition {
    /// All of it.
    pub const ALL: Self = Self { index: 0, count: 1 };

    /// Its index among the parts, from 0.
    pub fn index(self) -> usize {
        self.index
    }

    /// The items that fall to this part, dealt round-robin.
    pub fn of<T>(self, items: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        items.into_iter().skip(self.index).step_by(self.count)
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected I/N with I from 0 to N-1, such as 0/4";
        let (index, count) = text.split_once('/').ok_or(EXPECTED)?;
        let index = index.parse().map_err(|_| EXPECTED)?;
        let count = count.parse().map_err(|_| EXPECTED)?;
        if index >= count {
            return Err(EXPECTED);
        }
        Ok(Self { index, count })
    }
}
