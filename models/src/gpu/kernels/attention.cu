// Copies between `packed` (moves, parts, heads, size) and `padded` (parts, windows, heads, longest, size),
// whose rows are the grid's. Padding is zeros.
KERNEL(regroup, Reals *packed, *padded; const u32 *starts; u32 parts, windows, heads, longest, to_padded;) {
  u32 place = row % in.longest, head = row / in.longest % in.heads, matrix = row / in.longest / in.heads;
  u32 window = matrix % in.windows, part = matrix / in.windows, move = in.starts[window] + place;
  u32 other = ((move * in.parts + part) * in.heads + head) * in.columns + column;
  if (move >= in.starts[window + 1]) {
    if (in.to_padded) in.padded[at] = narrow(zeros());
  } else if (in.to_padded) {
    in.padded[at] = in.packed[other];
  } else {
    in.packed[other] = in.padded[at];
  }
}

// A thread takes one query's scores, of which those past its window's length get no weight.
KERNEL(softmax, const float *scores; const u32 *starts; Real *weights; u32 heads, longest; float scale;) {
  u32 window = at / in.longest / in.heads, length = in.starts[window + 1] - in.starts[window];
  const float *scores = in.scores + at * in.longest;
  float top = -3e38f, total = 0.0f;
  for (u32 key = 0; key < length; key++) top = fmaxf(top, scores[key]);
  for (u32 key = 0; key < length; key++) total += expf((scores[key] - top) * in.scale);
  for (u32 key = 0; key < in.longest; key++) {
    in.weights[at * in.longest + key] = to_real(key < length ? expf((scores[key] - top) * in.scale) / total : 0.0f);
  }
}

KERNEL(softmax_backward, const Real *weights; const float *of_weights; Real *of_scores; u32 longest; float scale;) {
  u32 start = at * in.longest, end = start + in.longest;
  float mean = 0.0f;
  for (u32 key = start; key < end; key++) mean += in.of_weights[key] * to_float(in.weights[key]);
  for (u32 key = start; key < end; key++) {
    in.of_scores[key] = to_real((in.of_weights[key] - mean) * to_float(in.weights[key]) * in.scale);
  }
}
