// The optimiser's step for every parameter, in one launch.

// `UpdateEntry` in ../forms/update.rs.
struct UpdateEntry {
  float *weights;
  float *mean;
  // Absent for SGD.
  float *squares;
  // The optional copy that products read, padded to whole packs.
  Reals *rounded;
  // Of its gradient in the flat buffer, which is also padded.
  u32 offset;
  u32 count;
  u32 first_block;
  u32 is_statistic;
  float rate_factor;
  float decay;
};

// A parameter may end inside a pack.
FUNCTION Floats load_up_to(const float *values, u32 first, u32 count) {
  if (first + LANES <= count) return load((const Floats *)values, first / LANES);
  Floats pack;
  EACH(lane) pack[lane] = first + lane < count ? values[first + lane] : 0.0f;
  return pack;
}

FUNCTION void store_up_to(float *values, u32 first, u32 count, const Floats pack) {
  if (first + LANES <= count) return store((Floats *)values, first / LANES, pack);
  EACH(lane) if (first + lane < count) values[first + lane] = pack[lane];
}

KERNEL(update, IN(UpdateEntry) entries, IN(u32) entry_of_block, IN(Floats) gradients, IN(float) squared_norm, float clip,
       float rate, float statistics_rate, float beta1, float beta2, float correction1, float correction2, float epsilon) {
  const UpdateEntry entry = entries[entry_of_block[blockIdx.x]];
  u32 first = ((blockIdx.x - entry.first_block) * BLOCK + threadIdx.x) * LANES;
  if (first >= entry.count) return;
  Floats gradient = load(gradients, (entry.offset + first) / LANES);
  Floats weights = load_up_to(entry.weights, first, entry.count);
  Floats mean = load_up_to(entry.mean, first, entry.count);

  Floats clipped = gradient * fminf(clip / (sqrtf(*squared_norm) + 1e-6f), 1.0f);
  Floats direction = weights * entry.decay;
  if (entry.is_statistic) {
    mean = gradient;
    direction = gradient;
  } else if (entry.squares) {
    Floats squares = load_up_to(entry.squares, first, entry.count) * beta2 + clipped * clipped * (1.0f - beta2);
    store_up_to(entry.squares, first, entry.count, squares);
    mean = mean * beta1 + clipped * (1.0f - beta1);
    EACH(lane) direction[lane] += mean[lane] * correction1 / (sqrtf(squares[lane] * correction2) + epsilon);
  } else {
    mean = mean * beta1 + clipped + direction;
    direction = mean;
  }

  weights = weights - direction * (entry.is_statistic ? statistics_rate : rate * entry.rate_factor);
  store_up_to(entry.mean, first, entry.count, mean);
  store_up_to(entry.weights, first, entry.count, weights);
  if (entry.rounded) store(entry.rounded, first / LANES, weights);
}
