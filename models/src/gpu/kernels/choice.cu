// One thread for each run of logits. Its four figures are those of ops/choice.rs.
KERNEL(choose, const Real *logits; const u32 *starts, *targets; float *chances, *figures; float weight, counts;) {
  u32 start = in.starts[at], end = in.starts[at + 1], target = in.targets[at];
  float top = -3e38f, sum = 0.0f, tied = 0.0f, loss = 0.0f, hit = 0.0f, known = 0.0f;
  for (u32 item = start; item < end; item++) top = fmaxf(top, to_float(in.logits[item]));
  for (u32 item = start; item < end; item++) {
    sum += expf(to_float(in.logits[item]) - top);
    tied += to_float(in.logits[item]) == top;
  }
  for (u32 item = start; item < end; item++) in.chances[item] = expf(to_float(in.logits[item]) - top) / sum;
  if (target < end - start) {
    float own = to_float(in.logits[start + target]);
    loss = logf(sum) + top - own, hit = own == top ? 1.0f / tied : 0.0f, known = 1.0f;
  }
  in.figures[4 * at] = in.weight * loss;
  in.figures[4 * at + 1] = in.counts * loss;
  in.figures[4 * at + 2] = in.counts * hit;
  in.figures[4 * at + 3] = in.counts * known;
}

KERNEL(choose_backward, const float *chances; const u32 *starts, *targets; const float *of_figures; Real *of_logits;
       float weight, counts;) {
  u32 start = in.starts[at], end = in.starts[at + 1], target = in.targets[at];
  float of_loss = target < end - start ? in.weight * in.of_figures[0] + in.counts * in.of_figures[1] : 0.0f;
  for (u32 item = start; item < end; item++) {
    in.of_logits[item] = to_real(of_loss * (in.chances[item] - (item - start == target)));
  }
}
