// The banded matrices with which ../forms/convolution.rs convolves. Filters are (outputs, inputs, 3, 3).

// Spreads the filters into (8 files x `to` channels, 3 ranks x 8 files x `from` channels), which takes three ranks of
// a board to the middle one. With `is_backward` it takes a gradient back: from outputs to inputs, with taps reversed.
KERNEL(spread_filters, IN(float) filters, OUT(Reals) banded, u32 inputs, u32 is_backward, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 to_channels = rows / 8;
  u32 from_channels = width / 24;
  u32 to = row % to_channels;
  u32 from_square = column * LANES / from_channels;
  // This wraps around below zero.
  u32 across = from_square % 8 + 1 - row / to_channels;
  u32 tap = from_square / 8 * 3 + across;
  Floats weights = splat(0.0f);
  EACH(lane) {
    u32 from = column * LANES % from_channels + lane;
    u32 output = is_backward ? from : to;
    u32 input = is_backward ? to : from;
    if (across < 3 && input < inputs) weights[lane] = filters[(output * inputs + input) * 9 + (is_backward ? 8 - tap : tap)];
  }
  store(banded, index, weights);
}

// Adds up each filter weight's gradient from the banded matrix's gradients for each rank: `inner` is
// (6 ranks, 8 x outputs, 24 x channels), and `edges` is (2 ranks, 8 x outputs, 16 x channels). A row here is one tap of
// one output.
KERNEL(fold_filter_gradients, IN(Floats) inner, IN(Floats) edges, OUT(float) grad_filters, u32 inputs, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 outputs = rows / 9;
  u32 output = row / 9;
  u32 tap = row % 9;
  u32 down = tap / 3;
  Floats sum = splat(0.0f);
  for (u32 file = 0; file < 8; file++) {
    u32 from_file = file + tap % 3 - 1;
    if (from_file >= 8) continue;
    u32 band_row = file * outputs + output;
    UNROLL for (u32 rank = 0; rank < 6; rank++) {
      sum += load(inner, ((rank * 8 * outputs + band_row) * 24 + down * 8 + from_file) * columns + column);
    }
    // The first rank has no rank before it, and the last has none after it.
    if (down > 0) sum += load(edges, (band_row * 16 + (down - 1) * 8 + from_file) * columns + column);
    if (down < 2) sum += load(edges, ((8 * outputs + band_row) * 16 + down * 8 + from_file) * columns + column);
  }
  EACH(lane) {
    u32 input = column * LANES + lane;
    if (input < inputs) grad_filters[(output * inputs + input) * 9 + tap] += sum[lane];
  }
}
