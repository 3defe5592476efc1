// In the order of `Activation` in ops/activation.rs.
enum Activation : u32 { IDENTITY, RELU, GELU, TANH, SWISH };

// The normal distribution's probability below x.
FUNCTION Floats normal_cdf(Floats x) {
  EACH(lane) x[lane] = 0.5f + 0.5f * erff(0.70710678f * x[lane]);
  return x;
}

FUNCTION Floats normal_density(Floats x) {
  EACH(lane) x[lane] = 0.39894228f * expf(-0.5f * x[lane] * x[lane]);
  return x;
}

FUNCTION Floats activated(const Floats x, u32 activation) {
  switch (activation) {
    case RELU: return relu(x);
    case GELU: return x * normal_cdf(x);
    case TANH: return hyperbolic_tangent(x);
    case SWISH: return x * sigmoid(x);
    default: return x;
  }
}

FUNCTION Floats activated_backward(const Floats gradient, const Floats x, u32 activation) {
  switch (activation) {
    case RELU: return relu_backward(gradient, x);
    case GELU: return gradient * (normal_cdf(x) + x * normal_density(x));
    case TANH: {
      Floats y = hyperbolic_tangent(x);
      return gradient * (1.0f - y * y);
    }
    case SWISH: {
      Floats gate = sigmoid(x);
      return gradient * gate * (1.0f + x * (1.0f - gate));
    }
    default: return gradient;
  }
}

// y = activation(x + bias) + residual. The bias and the residual are optional.
KERNEL(activate, IN(Reals) x, IN(Floats) bias, IN(Reals) residual, OUT(Reals) y, u32 activation, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats biased = load(x, index) + load_or_zeros(bias, column);
  store(y, index, activated(biased, activation) + load_or_zeros(residual, index));
}

// A thread takes every `rows`-th of the `all_rows` rows, and with a bias writes their sum to `partial_sums`.
KERNEL(activate_backward, IN(Reals) x, IN(Floats) bias, IN(Reals) grad_y, OUT(Reals) grad_x, OUT(Floats) partial_sums,
       u32 activation, u32 all_rows, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats shift = load_or_zeros(bias, column);
  Floats sum = splat(0.0f);
  UNROLL_4 for (u32 item = index; item < all_rows * columns; item += rows * columns) {
    Floats gradient = activated_backward(load(grad_y, item), load(x, item) + shift, activation);
    store(grad_x, item, gradient);
    sum += gradient;
  }
  if (partial_sums) store(partial_sums, index, sum);
}

KERNEL(to_reals, IN(Floats) x, OUT(Reals) y, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  store(y, index, load(x, index));
}

KERNEL(to_floats, IN(Reals) x, OUT(Floats) y, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  store(y, index, load(x, index));
}

KERNEL(accumulate, IN(Floats) term, OUT(Floats) sum, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  store(sum, index, load(sum, index) + load(term, index));
}

// The hash is that of ops/dropout.rs, so that every device drops the same values.
KERNEL(dropout, IN(Reals) x, IN(u32) keys, OUT(Reals) y, u32 threshold, float scale, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats values = load(x, index);
  EACH(lane) {
    u32 hash = keys[row] + (column * LANES + lane) * 0x9e3779b9u;
    hash = (hash ^ hash >> 16) * 0x85ebca6bu;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
    values[lane] *= hash < threshold ? 0.0f : scale;
  }
  store(y, index, values);
}
