KERNEL(add, const Reals *a, *b; Reals *sum;) { in.sum[at] = narrow(plus(widen(in.a[at]), widen(in.b[at]))); }

// The normal distribution's probability below x.
FUNCTION float below(float x) { return 0.5f + 0.5f * erff(0.70710678f * x); }

KERNEL(gelu, const Reals *x; Reals *y;) {
  Floats x = widen(in.x[at]);
  EACH(i) x.lane[i] *= below(x.lane[i]);
  in.y[at] = narrow(x);
}

KERNEL(gelu_backward, const Reals *x, *of_y; Reals *of_x;) {
  Floats x = widen(in.x[at]), gradient = widen(in.of_y[at]);
  EACH(i) gradient.lane[i] *= below(x.lane[i]) + x.lane[i] * 0.39894228f * expf(-0.5f * x.lane[i] * x.lane[i]);
  in.of_x[at] = narrow(gradient);
}

KERNEL(squash, const Reals *x; Reals *y;) {
  Floats x = widen(in.x[at]);
  EACH(i) x.lane[i] = tanhf(x.lane[i]);
  in.y[at] = narrow(x);
}

KERNEL(squash_backward, const Reals *y, *of_y; Reals *of_x;) {
  Floats y = widen(in.y[at]), gradient = widen(in.of_y[at]);
  EACH(i) gradient.lane[i] *= 1.0f - y.lane[i] * y.lane[i];
  in.of_x[at] = narrow(gradient);
}
