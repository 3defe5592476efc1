// Row r of `sums` is the sum of every `rows`-th row of `x` from r on, or of their squares.
KERNEL(sum_rows, const Floats *x; Floats *sums; u32 count, squares;) {
  Floats sum = zeros();
  for (u32 item = row; item < in.count; item += in.rows) {
    Floats x = in.x[item * in.columns + column];
    EACH(i) sum.lane[i] += in.squares ? x.lane[i] * x.lane[i] : x.lane[i];
  }
  in.sums[at] = sum;
}

// The sum of each run of rows.
KERNEL(sum_runs, const Floats *x; const u32 *starts; Floats *sums;) {
  Floats sum = zeros();
  for (u32 item = in.starts[row], end = in.starts[row + 1]; item < end; item++) {
    sum = plus(sum, in.x[item * in.columns + column]);
  }
  in.sums[at] = sum;
}

// The sum of each row of `width` values, times `factor`.
KERNEL(sum_across, const float *x; float *sums; u32 width; float factor;) {
  float sum = 0.0f;
  for (u32 item = 0; item < in.width; item++) sum += in.x[at * in.width + item];
  in.sums[at] = sum * in.factor;
}
