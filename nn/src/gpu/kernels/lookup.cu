// Sums of looked-up rows. Going backward, the host has sorted the terms by the row of the table that they name, and cut
// each row's terms into chunks. So no two threads add to one place, and the result is the same every time.

// The sum of the rows of `table` that the terms from `begin` to `end` name, each times its optional factor.
template <class Pack>
FUNCTION Floats sum_terms(const Pack *table, const u32 *indices, const float *factors, u32 begin, u32 end, u32 column,
                          u32 columns) {
  Floats sum = splat(0.0f);
  UNROLL_4 for (u32 term = begin; term < end; term++) {
    sum += load(table, indices[term] * columns + column) * (factors ? factors[term] : 1.0f);
  }
  return sum;
}

KERNEL(lookup_weights, IN(Floats) table, IN(u32) indices, IN(float) factors, OUT(Reals) sums, u32 terms, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  store(sums, index, sum_terms(table, indices, factors, row * terms, (row + 1) * terms, column, columns));
}

KERNEL(lookup_activations, IN(Reals) table, IN(u32) indices, IN(float) factors, OUT(Reals) sums, u32 terms, u32 rows,
       u32 width) {
  FOR_EACH_PACK(rows, width);
  store(sums, index, sum_terms(table, indices, factors, row * terms, (row + 1) * terms, column, columns));
}

// A row here is a chunk. `sources` has the row of `grad_sums` that each sorted term went into.
KERNEL(lookup_chunk_sums, IN(Reals) grad_sums, IN(u32) sources, IN(float) factors, IN(u32) chunk_starts,
       OUT(Floats) chunk_sums, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  store(chunk_sums, index, sum_terms(grad_sums, sources, factors, chunk_starts[row], chunk_starts[row + 1], column, columns));
}

// A row here is one that the table had looked up. Its chunks are added to a weight's gradient, or stored in an activation's.
KERNEL(lookup_backward, IN(Floats) chunk_sums, IN(u32) first_chunks, IN(u32) table_rows, OUT(Floats) grad_weights,
       OUT(Reals) grad_activations, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 item = table_rows[row] * columns + column;
  u32 end = first_chunks[row + 1];
  Floats sum = splat(0.0f);
  UNROLL_4 for (u32 chunk = first_chunks[row]; chunk < end; chunk++) sum += load(chunk_sums, chunk * columns + column);
  if (grad_weights) {
    store(grad_weights, item, load(grad_weights, item) + sum);
  } else {
    store(grad_activations, item, sum);
  }
}
