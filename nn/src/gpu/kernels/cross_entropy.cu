// A thread takes one example's segment of the logits. These run with one lane, so a pack is a value.

// `figures` is (examples, 4): each example's share of the four sums of ops/cross_entropy.rs.
KERNEL(cross_entropy, IN(Reals) logits, IN(u32) starts, IN(u32) targets, OUT(float) probabilities, OUT(float) figures,
       float weight, float counted, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 begin = starts[row];
  u32 end = starts[row + 1];
  float top = -3e38f;
  for (u32 item = begin; item < end; item++) top = fmaxf(top, load(logits, item)[0]);
  float total = 0.0f;
  float tied = 0.0f;
  for (u32 item = begin; item < end; item++) {
    total += expf(load(logits, item)[0] - top);
    tied += load(logits, item)[0] == top;
  }
  for (u32 item = begin; item < end; item++) probabilities[item] = expf(load(logits, item)[0] - top) / total;

  bool has_target = targets[row] < end - begin;
  float loss = 0.0f;
  float hit = 0.0f;
  if (has_target) {
    float own = load(logits, begin + targets[row])[0];
    loss = logf(total) + top - own;
    hit = own == top ? 1.0f / tied : 0.0f;
  }
  figures[4 * row] = weight * loss;
  figures[4 * row + 1] = counted * loss;
  figures[4 * row + 2] = counted * hit;
  figures[4 * row + 3] = counted * has_target;
}

KERNEL(cross_entropy_backward, IN(float) probabilities, IN(u32) starts, IN(u32) targets, IN(float) grad_sums,
       OUT(Reals) grad_logits, float weight, float counted, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 begin = starts[row];
  u32 end = starts[row + 1];
  u32 target = targets[row];
  float grad_loss = target < end - begin ? weight * grad_sums[0] + counted * grad_sums[1] : 0.0f;
  for (u32 item = begin; item < end; item++) {
    store(grad_logits, item, splat(grad_loss * (probabilities[item] - (item - begin == target))));
  }
}
