use std::sync::Arc;

use anyhow::{Result, ensure};
use candle_core::Tensor;

use crate::{
    Backend, IndexBuffer, OpKind, Operation, Value,
    gpu::forms::{self, SortedTerms},
};

/// What to look up: each output row is the sum of a few rows of a table, like PyTorch's `EmbeddingBag`.
pub struct LookupTerms {
    /// Rows of the table.
    pub indices: Vec<u32>,
    /// A factor for each index, unless all are 1.
    pub factors: Option<Vec<f32>>,
    /// Indices for each output row.
    pub per_row: usize,
    /// The table is read as rows of this width, whatever its shape.
    pub width: usize,
}

/// [`LookupTerms`] on the device. Cheap to clone.
#[derive(Clone)]
pub struct Lookup {
    pub(crate) indices: IndexBuffer,
    /// The bits of each factor.
    pub(crate) factors: Option<IndexBuffer>,
    pub(crate) per_row: usize,
    pub(crate) width: usize,
    /// What a GPU needs to go backward, if it was made ahead of time.
    pub(crate) sorted: Option<Arc<SortedTerms>>,
    /// The fewest rows that the table can have.
    pub(crate) table_rows: usize,
}

impl LookupTerms {
    /// With every factor 1.
    pub fn new(indices: Vec<u32>, per_row: usize, width: usize) -> Self {
        Self { indices, factors: None, per_row, width }
    }

    /// From pairs of an index and its factor.
    pub fn weighted(terms: impl IntoIterator<Item = (u32, f32)>, per_row: usize, width: usize) -> Self {
        let (indices, factors) = terms.into_iter().unzip();
        Self { indices, factors: Some(factors), per_row, width }
    }

    /// Uploads them. With `is_training`, the host's share of the backward pass is done now too.
    pub fn stage(self, is_training: bool, backend: Backend) -> Result<Lookup> {
        let Self { indices, factors, per_row, width } = self;
        ensure!(per_row > 0 && indices.len().is_multiple_of(per_row), "a lookup needs whole rows of indices");
        ensure!(
            factors.as_ref().is_none_or(|factors| factors.len() == indices.len()),
            "a lookup needs a factor for each index"
        );
        let mut lookup = Lookup {
            table_rows: indices.iter().copied().max().map_or(0, |last| last as usize + 1),
            indices: IndexBuffer::new(indices, backend)?,
            factors: factors.map(|factors| IndexBuffer::of_floats(factors, backend)).transpose()?,
            per_row,
            width,
            sorted: None,
        };
        if is_training && backend.kernels_for(OpKind::Lookup).is_some() {
            lookup.sorted = Some(Arc::new(SortedTerms::new(&lookup, backend)?));
        }
        Ok(lookup)
    }
}

impl Lookup {
    /// Of the output.
    pub(crate) fn rows(&self) -> usize {
        self.indices.len() / self.per_row
    }

    /// The factor of the index at `term`.
    #[inline(always)]
    pub(crate) fn factor(&self, term: usize) -> f32 {
        self.factors.as_ref().map_or(1.0, |factors| f32::from_bits(factors[term]))
    }
}

impl Operation<1> for Lookup {
    fn reference(&self, [table]: [&Tensor; 1]) -> candle_core::Result<Tensor> {
        let count = self.indices.len();
        let indices = Tensor::from_slice(&self.indices, count, table.device())?;
        let mut terms = table.reshape(((), self.width))?.index_select(&indices, 0)?;
        if let Some(factors) = &self.factors {
            terms =
                terms.broadcast_mul(&Tensor::from_slice(factors.as_floats(), (count, 1), table.device())?)?;
        }
        terms.reshape((self.rows(), self.per_row, self.width))?.sum(1)
    }
}

impl Value {
    /// Sums of this table's rows, as (rows, width).
    pub fn lookup(&self, lookup: &Lookup) -> Result<Self> {
        let rows = self.tensor().elem_count() / lookup.width;
        ensure!(lookup.table_rows <= rows, "row {} is looked up in a table of {rows}", lookup.table_rows - 1);
        match self.tape().kernels_for(OpKind::Lookup) {
            Some(gpu) => forms::lookup(gpu, self, lookup),
            None => self.tape().apply_cpu_form(lookup.clone(), [self]),
        }
    }
}
