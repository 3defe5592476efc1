// Sums along a row are taken in strands: the grid's columns each take every `columns`-th pack, and
// write two partial sums to `sums` (rows, 2, strands).

// A row's moments are the means of (x - its first value) and of that squared, so that little cancels.
FUNCTION Floats standard(const Reals *x, const float *moments, u32 row, u32 column, u32 packs, float *scale) {
  float offset = moments[2 * row], mean = to_float(x[row * packs].lane[0]) + offset;
  *scale = rsqrtf(fabsf(moments[2 * row + 1] - offset * offset) + EPSILON);
  Floats values = widen(x[row * packs + column]);
  EACH(i) values.lane[i] = (values.lane[i] - mean) * *scale;
  return values;
}

KERNEL(row_moments, const Reals *x; Floats *sums; u32 width;) {
  u32 packs = in.width / LANES;
  float first = to_float(in.x[row * packs].lane[0]);
  Floats sum = zeros(), squares = zeros();
  for (u32 pack = column; pack < packs; pack += in.columns) {
    Floats x = widen(in.x[row * packs + pack]);
    EACH(i) {
      sum.lane[i] += x.lane[i] - first;
      squares.lane[i] += (x.lane[i] - first) * (x.lane[i] - first);
    }
  }
  in.sums[2 * row * in.columns + column] = sum;
  in.sums[(2 * row + 1) * in.columns + column] = squares;
}

KERNEL(layer_norm, const Reals *x; const float *moments; const Floats *gain, *bias; Reals *y;) {
  float scale;
  Floats y = standard(in.x, in.moments, row, column, in.columns, &scale), gain = in.gain[column];
  EACH(i) y.lane[i] *= gain.lane[i];
  in.y[at] = narrow(plus(y, in.bias[column]));
}

// The gradient's parts along a row of ones and along the standardised row.
KERNEL(row_projections, const Reals *x, *of_y; const float *moments; const Floats *gain; Floats *sums; u32 width;) {
  u32 packs = in.width / LANES;
  Floats along_ones = zeros(), along_row = zeros();
  for (u32 pack = column; pack < packs; pack += in.columns) {
    float scale;
    Floats x = standard(in.x, in.moments, row, pack, packs, &scale);
    Floats gradient = widen(in.of_y[row * packs + pack]), gain = in.gain[pack];
    EACH(i) {
      along_ones.lane[i] += gradient.lane[i] * gain.lane[i];
      along_row.lane[i] += gradient.lane[i] * gain.lane[i] * x.lane[i];
    }
  }
  in.sums[2 * row * in.columns + column] = along_ones;
  in.sums[(2 * row + 1) * in.columns + column] = along_row;
}

// Takes rows as sum_rows does. `sums` is (rows, 2, width): toward the gain's gradient, then the bias's.
KERNEL(layer_norm_backward, const Reals *x, *of_y; const float *moments, *projections; const Floats *gain;
       Reals *of_x; Floats *sums; u32 count;) {
  Floats of_gain = zeros(), of_bias = zeros(), gain = in.gain[column];
  for (u32 item = row; item < in.count; item += in.rows) {
    float scale, along_ones = in.projections[2 * item], along_row = in.projections[2 * item + 1];
    Floats x = standard(in.x, in.moments, item, column, in.columns, &scale);
    Floats gradient = widen(in.of_y[item * in.columns + column]);
    of_bias = plus(of_bias, gradient);
    EACH(i) {
      of_gain.lane[i] += gradient.lane[i] * x.lane[i];
      gradient.lane[i] = (gradient.lane[i] * gain.lane[i] - along_ones - x.lane[i] * along_row) * scale;
    }
    in.of_x[item * in.columns + column] = narrow(gradient);
  }
  in.sums[2 * row * in.columns + column] = of_gain;
  in.sums[(2 * row + 1) * in.columns + column] = of_bias;
}
