// Batch norm of `x` (boards x 64, channels). A thread takes one pack of channels down all the squares of one board,
// so a kernel's rows are boards. `starts` has each group's first board; `means` and `variances` are (groups, channels).
// A tensor of sums is (boards or groups, 2, channels).

#define FOR_EACH_SQUARE(item) \
  UNROLL_4 for (u32 square = 0, item = 64 * row * columns + column; square < 64; square++, item += columns)

FUNCTION u32 group_of(u32 board, const u32 *starts, u32 groups) {
  u32 low = 0;
  u32 high = groups;
  while (high - low > 1) {
    u32 middle = (low + high) / 2;
    if (starts[middle] <= board) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

struct SumPair {
  Floats first;
  Floats second;
};

FUNCTION SumPair load_pair(const Floats *sums, u32 row, u32 column, u32 columns) {
  return {load(sums, 2 * row * columns + column), load(sums, (2 * row + 1) * columns + column)};
}

template <class Pack>
FUNCTION void store_pair(Pack *sums, u32 row, u32 column, u32 columns, const SumPair pair) {
  store(sums, 2 * row * columns + column, pair.first);
  store(sums, (2 * row + 1) * columns + column, pair.second);
}

// Moments are summed about the first square of their group, so that a large mean does not swamp the variance.
FUNCTION Floats pivot(const Reals *x, const u32 *starts, u32 group, u32 column, u32 columns) {
  return load(x, 64 * starts[group] * columns + column);
}

// For each board, the sums of x - pivot and of its square.
KERNEL(board_moments, IN(Reals) x, IN(u32) starts, OUT(Floats) sums, u32 groups, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats centre = pivot(x, starts, group_of(row, starts, groups), column, columns);
  Floats sum = splat(0.0f);
  Floats squares = splat(0.0f);
  FOR_EACH_SQUARE(item) {
    Floats centred = load(x, item) - centre;
    sum += centred;
    squares += centred * centred;
  }
  store_pair(sums, row, column, columns, {sum, squares});
}

// From each group's sums to its moments, and to `drifts`: how far the running mean and variance lie above them.
KERNEL(group_moments, IN(Reals) x, IN(u32) starts, IN(Floats) sums, IN(Floats) running_mean, IN(Floats) running_variance,
       OUT(Floats) means, OUT(Floats) variances, OUT(Floats) drifts, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  float count = 64.0f * (starts[row + 1] - starts[row]);
  Floats mean = splat(0.0f);
  Floats variance = splat(0.0f);
  SumPair drift = {splat(0.0f), splat(0.0f)};
  if (count > 0.0f) {
    SumPair moments = load_pair(sums, row, column, columns);
    Floats offset = moments.first * (1.0f / count);
    mean = pivot(x, starts, row, column, columns) + offset;
    EACH(lane) variance[lane] = fabsf(moments.second[lane] / count - offset[lane] * offset[lane]);
    drift = {load(running_mean, column) - mean, load(running_variance, column) - variance * (count / (count - 1.0f))};
  }
  store(means, index, mean);
  store(variances, index, variance);
  store_pair(drifts, row, column, columns, drift);
}

// The norm as one thread applies it.
struct Norm {
  u32 group;
  Floats mean;
  Floats inverse_std;
  Floats gain;
  Floats bias;

  METHOD Floats standardised(const Floats x) const { return (x - mean) * inverse_std; }

  // Fused by hand, so that a ReLU's gate is the same bit forward and backward.
  METHOD Floats scaled(Floats standard) const {
    EACH(lane) standard[lane] = fmaf(standard[lane], gain[lane], bias[lane]);
    return standard;
  }
};

// The first parameters of each kernel that applies the norm, and the way to it from them.
#define NORM_PARAMETERS \
  IN(Reals) x, IN(u32) starts, IN(Floats) means, IN(Floats) variances, IN(Floats) gain, IN(Floats) bias, u32 groups
#define OWN_NORM load_norm(means, variances, gain, bias, group_of(row, starts, groups), column, columns)

FUNCTION Norm load_norm(const Floats *means, const Floats *variances, const Floats *gain, const Floats *bias, u32 group,
                        u32 column, u32 columns) {
  Floats inverse_std = load(variances, group * columns + column);
  EACH(lane) inverse_std[lane] = rsqrtf(inverse_std[lane] + EPSILON);
  return {group, load(means, group * columns + column), inverse_std, load(gain, column), load(bias, column)};
}

KERNEL(batch_norm, NORM_PARAMETERS, OUT(Reals) y, u32 has_relu, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  FOR_EACH_SQUARE(item) {
    Floats values = norm.scaled(norm.standardised(load(x, item)));
    store(y, item, has_relu ? relu(values) : values);
  }
}

// Each board's part of the gain's gradient and of the bias's.
KERNEL(batch_norm_sums, NORM_PARAMETERS, IN(Reals) grad_y, OUT(Floats) sums, u32 has_relu, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  Floats grad_gain = splat(0.0f);
  Floats grad_bias = splat(0.0f);
  FOR_EACH_SQUARE(item) {
    Floats standard = norm.standardised(load(x, item));
    Floats gradient = load(grad_y, item);
    if (has_relu) gradient = relu_backward(gradient, norm.scaled(standard));
    grad_gain += gradient * standard;
    grad_bias += gradient;
  }
  store_pair(sums, row, column, columns, {grad_gain, grad_bias});
}

// `group_sums` are those of batch_norm_sums for each group, and are absent if the moments are not the batch's own.
// Behind an excitation, the gradient first passes the gates in `controls`, and is joined by that of the board's means.
KERNEL(batch_norm_backward, NORM_PARAMETERS, IN(Reals) grad_y, IN(Floats) group_sums, IN(Reals) controls,
       IN(Reals) grad_means, OUT(Reals) grad_x, u32 has_relu, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  Floats gate = controls ? sigmoid(load(controls, 2 * row * columns + column)) : splat(1.0f);
  Floats offset = load_or_zeros(grad_means, index) * (1.0f / 64.0f);
  Floats slope = splat(0.0f);
  if (group_sums) {
    float share = 1.0f / (64.0f * (starts[norm.group + 1] - starts[norm.group]));
    SumPair sums = load_pair(group_sums, norm.group, column, columns);
    slope = sums.first * share;
    offset = offset - sums.second * share;
  }
  Floats scale = norm.gain * norm.inverse_std;
  FOR_EACH_SQUARE(item) {
    Floats standard = norm.standardised(load(x, item));
    Floats gradient = load(grad_y, item);
    if (has_relu) gradient = relu_backward(gradient, norm.scaled(standard));
    store(grad_x, item, (gradient * gate + offset - standard * slope) * scale);
  }
}
