FUNCTION Floats sigmoid(Floats x) {
  EACH(i) x.lane[i] = 1.0f / (1.0f + expf(-x.lane[i]));
  return x;
}

KERNEL(excite, const Reals *x, *controls, *skip; Reals *y;) {
  u32 place = row / 64 * 2 * in.columns + column;
  Floats gate = sigmoid(widen(in.controls[place])), shift = widen(in.controls[place + in.columns]);
  Floats x = widen(in.x[at]), y = widen(in.skip[at]);
  EACH(i) y.lane[i] = relu(gate.lane[i] * x.lane[i] + shift.lane[i] + y.lane[i]);
  in.y[at] = narrow(y);
}

// A row is a board.
KERNEL(excite_backward, const Reals *x, *controls, *y, *of_y; Reals *of_x, *of_controls, *of_skip;) {
  u32 place = 2 * row * in.columns + column;
  Floats gate = sigmoid(widen(in.controls[place])), of_gate = zeros(), of_shift = zeros();
  for (u32 square = 0; square < 64; square++) {
    u32 item = (64 * row + square) * in.columns + column;
    Floats x = widen(in.x[item]), gradient = before_relu(widen(in.of_y[item]), widen(in.y[item]));
    in.of_skip[item] = narrow(gradient);
    of_shift = plus(of_shift, gradient);
    EACH(i) {
      gradient.lane[i] *= gate.lane[i];
      of_gate.lane[i] += gradient.lane[i] * x.lane[i] * (1.0f - gate.lane[i]);
    }
    in.of_x[item] = narrow(gradient);
  }
  in.of_controls[place] = narrow(of_gate);
  in.of_controls[place + in.columns] = narrow(of_shift);
}
