KERNEL(add_bias, Reals *y; const Floats *bias; u32 has_relu;) {
  Floats y = plus(widen(in.y[at]), in.bias[column]);
  if (in.has_relu) EACH(i) y.lane[i] = relu(y.lane[i]);
  in.y[at] = narrow(y);
}

// Sums the gradient as sum_rows does. With a ReLU, also writes what passes it to `of_product`.
KERNEL(add_bias_backward, const Reals *y, *of_y; Reals *of_product; Floats *sums; u32 count, has_relu;) {
  Floats sum = zeros();
  for (u32 item = row; item < in.count; item += in.rows) {
    u32 place = item * in.columns + column;
    Floats gradient = widen(in.of_y[place]);
    if (in.has_relu) {
      gradient = before_relu(gradient, widen(in.y[place]));
      in.of_product[place] = narrow(gradient);
    }
    sum = plus(sum, gradient);
  }
  in.sums[at] = sum;
}
