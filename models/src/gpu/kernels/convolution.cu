// Each square's nine neighbours side by side, with zeros off the board. A row is one square's one tap.
KERNEL(neighbours, const Reals *x; Reals *patches;) {
  u32 square = row / 9, tap = row % 9;
  // These wrap around below zero.
  u32 rank = square / 8 % 8 + tap / 3 - 1, file = square % 8 + tap % 3 - 1;
  Reals value = narrow(zeros());
  if (rank < 8 && file < 8) value = in.x[(square / 64 * 64 + 8 * rank + file) * in.columns + column];
  in.patches[at] = value;
}

// From weights (outputs, inputs, 9) to `forward` (outputs, 9, channels) and, with the taps reversed,
// `backward` (9, outputs, channels).
KERNEL(arrange_filters, const float *weights; Real *forward, *backward; u32 outputs, inputs, channels;) {
  u32 channel = at % in.channels, tap = at / in.channels % 9, output = at / in.channels / 9;
  Real weight = to_real(channel < in.inputs ? in.weights[(output * in.inputs + channel) * 9 + tap] : 0.0f);
  in.forward[at] = weight;
  in.backward[((8 - tap) * in.outputs + output) * in.channels + channel] = weight;
}

KERNEL(arrange_filters_backward, const float *of_backward; float *of_weights; u32 outputs, inputs, channels;) {
  u32 tap = at % 9, channel = at / 9 % in.inputs, output = at / 9 / in.inputs;
  in.of_weights[at] = in.of_backward[((8 - tap) * in.outputs + output) * in.channels + channel];
}
