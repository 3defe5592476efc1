use candle_core::{Result, Tensor};

use crate::{Operation, Value};

struct RowDot;

impl Operation<2> for RowDot {
    fn reference(&self, [x, other]: [&Tensor; 2]) -> Result<Tensor> {
        (x * other)?.sum_keepdim(1)
    }
}

impl Value {
    /// The dot product of each row with the same row of `other`, as (rows, 1).
    pub fn row_dot(&self, other: &Self) -> anyhow::Result<Self> {
        self.tape().apply(&RowDot, [self, other])
    }
}
