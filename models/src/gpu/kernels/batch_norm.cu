// `x` is (boards x 64, channels), `starts` has each group's first board, and `moments` is
// (groups, 2, channels): means, then variances.

FUNCTION u32 group_of(u32 board, const u32 *starts, u32 groups) {
  u32 low = 0, high = groups;
  while (high - low > 1) {
    u32 middle = (low + high) / 2;
    if (starts[middle] <= board) low = middle; else high = middle;
  }
  return low;
}

// For each board, the sums of (x - the first square of its group) and of that squared.
KERNEL(board_moments, const Reals *x; const u32 *starts; Floats *sums; u32 groups;) {
  Floats first = widen(in.x[64 * in.starts[group_of(row, in.starts, in.groups)] * in.columns + column]);
  Floats sum = zeros(), squares = zeros();
  for (u32 square = 0; square < 64; square++) {
    Floats x = plus(widen(in.x[(64 * row + square) * in.columns + column]), times(first, -1.0f));
    sum = plus(sum, x);
    EACH(i) squares.lane[i] += x.lane[i] * x.lane[i];
  }
  in.sums[2 * row * in.columns + column] = sum;
  in.sums[(2 * row + 1) * in.columns + column] = squares;
}

// From each group's sums to its moments, and after them the drift of the running ones.
KERNEL(group_moments, const Reals *x; const u32 *starts; const Floats *sums, *running_mean, *running_variance;
       Floats *moments; u32 groups;) {
  Floats mean_drift = zeros(), variance_drift = zeros();
  for (u32 group = 0; group < in.groups; group++) {
    u32 place = 2 * group * in.columns + column;
    float count = 64.0f * (in.starts[group + 1] - in.starts[group]);
    Floats mean = zeros(), variance = zeros();
    if (count > 0.0f) {
      Floats offset = times(in.sums[place], 1.0f / count), squares = in.sums[place + in.columns];
      mean = plus(widen(in.x[64 * in.starts[group] * in.columns + column]), offset);
      EACH(i) variance.lane[i] = fabsf(squares.lane[i] / count - offset.lane[i] * offset.lane[i]);
      mean_drift = plus(mean_drift, plus(in.running_mean[column], times(mean, -1.0f)));
      variance_drift = plus(variance_drift, plus(in.running_variance[column], times(variance, count / (1.0f - count))));
    }
    in.moments[place] = mean;
    in.moments[place + in.columns] = variance;
  }
  in.moments[2 * in.groups * in.columns + column] = mean_drift;
  in.moments[(2 * in.groups + 1) * in.columns + column] = variance_drift;
}

// `place` is that of the group's mean.
FUNCTION Floats inverse_deviation(const Floats *moments, u32 place, u32 columns) {
  Floats variance = moments[place + columns];
  EACH(i) variance.lane[i] = rsqrtf(variance.lane[i] + EPSILON);
  return variance;
}

KERNEL(batch_norm, const Reals *x; const u32 *starts; const Floats *gain, *bias, *moments; Reals *y;
       u32 groups, has_relu;) {
  u32 place = 2 * group_of(row / 64, in.starts, in.groups) * in.columns + column;
  Floats y = widen(in.x[at]), mean = in.moments[place], inverse = inverse_deviation(in.moments, place, in.columns);
  Floats gain = in.gain[column], bias = in.bias[column];
  EACH(i) y.lane[i] = (y.lane[i] - mean.lane[i]) * inverse.lane[i] * gain.lane[i] + bias.lane[i];
  if (in.has_relu) EACH(i) y.lane[i] = relu(y.lane[i]);
  in.y[at] = narrow(y);
}

// Each board's part of the gain's gradient and of the bias's.
KERNEL(board_projections, const Reals *x, *y, *of_y; const u32 *starts; const Floats *moments; Floats *sums;
       u32 groups, has_relu;) {
  u32 place = 2 * group_of(row, in.starts, in.groups) * in.columns + column;
  Floats mean = in.moments[place], inverse = inverse_deviation(in.moments, place, in.columns);
  Floats of_gain = zeros(), of_bias = zeros();
  for (u32 square = 0; square < 64; square++) {
    u32 item = (64 * row + square) * in.columns + column;
    Floats x = widen(in.x[item]), gradient = widen(in.of_y[item]);
    if (in.has_relu) gradient = before_relu(gradient, widen(in.y[item]));
    of_bias = plus(of_bias, gradient);
    EACH(i) of_gain.lane[i] += gradient.lane[i] * (x.lane[i] - mean.lane[i]) * inverse.lane[i];
  }
  in.sums[2 * row * in.columns + column] = of_gain;
  in.sums[(2 * row + 1) * in.columns + column] = of_bias;
}

// `sums` are those of board_projections, for each group.
KERNEL(batch_norm_backward, const Reals *x, *y, *of_y; const u32 *starts; const Floats *gain, *moments, *sums;
       Reals *of_x; u32 groups, has_relu, own_moments;) {
  u32 group = group_of(row / 64, in.starts, in.groups), place = 2 * group * in.columns + column;
  float share = in.own_moments ? 1.0f / (64.0f * (in.starts[group + 1] - in.starts[group])) : 0.0f;
  Floats mean = in.moments[place], inverse = inverse_deviation(in.moments, place, in.columns);
  Floats of_gain = in.sums[place], of_bias = in.sums[place + in.columns], gain = in.gain[column];
  Floats x = widen(in.x[at]), gradient = widen(in.of_y[at]);
  if (in.has_relu) gradient = before_relu(gradient, widen(in.y[at]));
  EACH(i) {
    float through_moments = of_bias.lane[i] + of_gain.lane[i] * (x.lane[i] - mean.lane[i]) * inverse.lane[i];
    gradient.lane[i] = (gradient.lane[i] - share * through_moments) * gain.lane[i] * inverse.lane[i];
  }
  in.of_x[at] = narrow(gradient);
}
