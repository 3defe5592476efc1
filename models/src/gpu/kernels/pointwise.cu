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

KERNEL(rectify, const Reals *x; Reals *y;) {
  Floats x = widen(in.x[at]);
  EACH(i) x.lane[i] = relu(x.lane[i]);
  in.y[at] = narrow(x);
}

KERNEL(rectify_backward, const Reals *y, *of_y; Reals *of_x;) {
  in.of_x[at] = narrow(before_relu(widen(in.of_y[at]), widen(in.y[at])));
}

KERNEL(swish, const Reals *x; Reals *y;) {
  Floats x = widen(in.x[at]);
  EACH(i) x.lane[i] *= logistic(x.lane[i]);
  in.y[at] = narrow(x);
}

KERNEL(swish_backward, const Reals *x, *of_y; Reals *of_x;) {
  Floats x = widen(in.x[at]), gradient = widen(in.of_y[at]);
  EACH(i) {
    float gate = logistic(x.lane[i]);
    gradient.lane[i] *= gate * (1.0f + x.lane[i] * (1.0f - gate));
  }
  in.of_x[at] = narrow(gradient);
}

// The hash is that of ops/dropout.rs, so that every device drops the same values.
KERNEL(drop_out, const Reals *x; const u32 *keys; Reals *y; u32 threshold; float scale;) {
  Floats x = widen(in.x[at]);
  EACH(i) {
    u32 hash = in.keys[row] + (column * LANES + i) * 0x9e3779b9u;
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    x.lane[i] *= hash < in.threshold ? 0.0f : in.scale;
  }
  in.y[at] = narrow(x);
}
