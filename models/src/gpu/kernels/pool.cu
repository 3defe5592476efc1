KERNEL(mean_pool, const Reals *x; const u32 *starts; Reals *means;) {
  u32 start = in.starts[row], end = in.starts[row + 1];
  Floats sum = zeros();
  for (u32 item = start; item < end; item++) sum = plus(sum, widen(in.x[item * in.columns + column]));
  in.means[at] = narrow(times(sum, end > start ? 1.0f / (end - start) : 0.0f));
}

KERNEL(mean_pool_backward, const Reals *of_means; const u32 *starts; Reals *of_x;) {
  u32 start = in.starts[row], end = in.starts[row + 1];
  Reals share = narrow(times(widen(in.of_means[at]), 1.0f / (end - start)));
  for (u32 item = start; item < end; item++) in.of_x[item * in.columns + column] = share;
}
