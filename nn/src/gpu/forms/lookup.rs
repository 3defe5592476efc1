//! Sums of looked-up rows. The backward pass needs no atomic addition, and gives the same result every time,
//! because the host sorts the terms by the row of the table that they name.

use std::sync::Arc;

use anyhow::Result;
use candle_core::{DType, Tensor};

use crate::{Backend, IndexBuffer, Lookup, Value, backward::BackwardPass, gpu::Gpu, value::Origin};

/// A row's terms are cut into chunks of the square root of their number, so that neither of the two rounds
/// is long, but into none shorter than this.
const SHORTEST_CHUNK: usize = 32;

/// A lookup's terms, in the order of the table's rows.
pub(crate) struct SortedTerms {
    /// The output row that each term went into.
    sources: IndexBuffer,
    factors: Option<IndexBuffer>,
    /// Each chunk's first term, and then the number of terms.
    chunk_starts: IndexBuffer,
    /// The rows of the table that were looked up.
    table_rows: IndexBuffer,
    /// The first chunk of each of those, and then the number of chunks.
    first_chunks: IndexBuffer,
}

/// Where the terms of each row of the table start once they are sorted, and then their number.
fn row_starts(lookup: &Lookup) -> Vec<u32> {
    let mut starts = vec![0; lookup.table_rows + 1];
    for (term, &table_row) in lookup.indices.iter().enumerate() {
        starts[table_row as usize + 1] += u32::from(lookup.factor(term) != 0.0);
    }
    for table_row in 0..lookup.table_rows {
        starts[table_row + 1] += starts[table_row];
    }
    starts
}

impl SortedTerms {
    /// A counting sort, which leaves out the terms whose factor is zero.
    pub fn new(lookup: &Lookup, backend: Backend) -> Result<Self> {
        let row_starts = row_starts(lookup);
        let count = row_starts[lookup.table_rows];
        let mut next_places = row_starts.clone();
        let mut sources = vec![0; count as usize];
        let mut factors = lookup.factors.as_ref().map(|_| vec![0.0; count as usize]);
        for (source, indices) in lookup.indices.chunks_exact(lookup.per_row).enumerate() {
            for (offset, &table_row) in indices.iter().enumerate() {
                let factor = lookup.factor(source * lookup.per_row + offset);
                if factor == 0.0 {
                    continue;
                }
                let place = next_places[table_row as usize] as usize;
                next_places[table_row as usize] += 1;
                sources[place] = source as u32;
                if let Some(factors) = &mut factors {
                    factors[place] = factor;
                }
            }
        }

        let mut chunk_starts = Vec::new();
        let mut table_rows = Vec::new();
        let mut first_chunks = Vec::new();
        for (table_row, &[start, end]) in row_starts.array_windows().enumerate() {
            if start < end {
                table_rows.push(table_row as u32);
                first_chunks.push(chunk_starts.len() as u32);
                let chunk_length = ((end - start) as usize).isqrt().max(SHORTEST_CHUNK);
                chunk_starts.extend((start..end).step_by(chunk_length));
            }
        }
        first_chunks.push(chunk_starts.len() as u32);
        chunk_starts.push(count);

        Ok(Self {
            sources: IndexBuffer::new(sources, backend)?,
            factors: factors.map(|factors| IndexBuffer::of_floats(factors, backend)).transpose()?,
            chunk_starts: IndexBuffer::new(chunk_starts, backend)?,
            table_rows: IndexBuffer::new(table_rows, backend)?,
            first_chunks: IndexBuffer::new(first_chunks, backend)?,
        })
    }

    /// Passes the gradient of the sums (rows, width) on to the table.
    fn backward(
        &self,
        gpu: &Gpu,
        pass: &mut BackwardPass<'_>,
        table: &Value,
        grad_sums: &Tensor,
    ) -> Result<()> {
        let width = grad_sums.dim(1)?;
        let chunks = self.chunk_starts.len() - 1;
        let chunk_sums = gpu.floats(&[chunks, width])?;
        gpu.kernel("lookup_chunk_sums")
            .reads(grad_sums)
            .reads(self.sources.on_gpu()?)
            .reads(self.factors.as_ref().map(IndexBuffer::on_gpu).transpose()?)
            .reads(self.chunk_starts.on_gpu()?)
            .writes(&chunk_sums)
            .for_each_pack(chunks, width)?;

        let rows = self.table_rows.len();
        let call = gpu.kernel("lookup_backward").reads(&chunk_sums).reads(self.first_chunks.on_gpu()?);
        let call = call.reads(self.table_rows.on_gpu()?);
        if let Origin::Parameter(_) = table.origin() {
            return call.updates(&pass.parameter_gradient(table)?).writes(None).for_each_pack(rows, width);
        }
        let grad_table = gpu.zeros(table.dims(), gpu.real())?;
        call.updates(None).writes(&grad_table).for_each_pack(rows, width)?;
        pass.add(table, grad_table)
    }
}

pub(crate) fn lookup(gpu: &'static Gpu, table: &Value, lookup: &Lookup) -> Result<Value> {
    let is_f32 = table.tensor().dtype() == DType::F32;
    let sums = gpu.reals(&[lookup.rows(), lookup.width])?;
    gpu.kernel(if is_f32 { "lookup_weights" } else { "lookup_activations" })
        .reads(table.tensor())
        .reads(lookup.indices.on_gpu()?)
        .reads(lookup.factors.as_ref().map(IndexBuffer::on_gpu).transpose()?)
        .writes(&sums)
        .whole(lookup.per_row)
        .for_each_pack(lookup.rows(), lookup.width)?;

    let sums = table.tape().output(sums, &[table]);
    let table = table.clone();
    let lookup = lookup.clone();
    Ok(sums.with_backward(move |pass, sums| {
        let Some(grad_sums) = pass.take(sums)? else { return Ok(()) };
        let sorted = match &lookup.sorted {
            Some(sorted) => sorted.clone(),
            None => Arc::new(SortedTerms::new(&lookup, Backend::Gpu(gpu))?),
        };
        sorted.backward(gpu, pass, &table, &grad_sums)
    }))
}
