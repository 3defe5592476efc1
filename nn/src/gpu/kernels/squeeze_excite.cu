// Squeeze-excitation with the batch norm before it folded in, so that the norm's output is never stored. The layout is
// that of batch_norm.cu. `controls` is (boards, 2, channels): the gates' logits, then the shifts.

// Each board's means, from the sums of board_moments: of the standardised values, and of the norm's output.
KERNEL(squeeze, NORM_PARAMETERS, IN(Floats) board_sums, OUT(Floats) standard_means, OUT(Reals) board_means, u32 rows,
       u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  Floats offset = load(board_sums, 2 * row * columns + column) * (1.0f / 64.0f);
  Floats standard = norm.standardised(pivot(x, starts, norm.group, column, columns) + offset);
  store(standard_means, index, standard);
  store(board_means, index, norm.scaled(standard));
}

// y = relu(sigmoid(gate) * norm(x) + shift + skip)
KERNEL(excite, NORM_PARAMETERS, IN(Reals) controls, IN(Reals) skip, OUT(Reals) y, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  Floats gate = sigmoid(load(controls, 2 * row * columns + column));
  Floats shift = load(controls, (2 * row + 1) * columns + column);
  FOR_EACH_SQUARE(item) {
    Floats normed = norm.scaled(norm.standardised(load(x, item)));
    store(y, item, relu(gate * normed + shift + load(skip, item)));
  }
}

// The gradient of `y` may come as two terms. `sums` gets each board's sums of grad_skip times the standardised values,
// and of grad_skip.
KERNEL(excite_backward, NORM_PARAMETERS, IN(Reals) controls, IN(Reals) y, IN(Reals) grad_y, IN(Reals) more_grad_y,
       OUT(Reals) grad_skip, OUT(Reals) grad_controls, OUT(Floats) sums, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Norm norm = OWN_NORM;
  Floats on_standard = splat(0.0f);
  Floats on_ones = splat(0.0f);
  FOR_EACH_SQUARE(item) {
    Floats gradient = relu_backward(load(grad_y, item) + load_or_zeros(more_grad_y, item), load(y, item));
    store(grad_skip, item, gradient);
    on_standard += gradient * norm.standardised(load(x, item));
    on_ones += gradient;
  }
  Floats gate = sigmoid(load(controls, 2 * row * columns + column));
  Floats grad_logit = (on_standard * norm.gain + on_ones * norm.bias) * gate * (1.0f - gate);
  store_pair(grad_controls, row, column, columns, {grad_logit, on_ones});
  store_pair(sums, row, column, columns, {on_standard, on_ones});
}

// Turns the sums of excite_backward into those that batch_norm_sums would give, in place.
KERNEL(squeeze_backward, IN(Reals) controls, IN(Floats) standard_means, IN(Reals) grad_means, OUT(Floats) sums, u32 rows,
       u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats gate = sigmoid(load(controls, 2 * row * columns + column));
  Floats grad_mean = load(grad_means, index);
  SumPair given = load_pair(sums, row, column, columns);
  Floats grad_gain = given.first * gate + grad_mean * load(standard_means, index);
  Floats grad_bias = given.second * gate + grad_mean;
  store_pair(sums, row, column, columns, {grad_gain, grad_bias});
}
