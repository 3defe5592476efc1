// The GE2E loss, in f32. A warp takes each vector of `width` values. Row r of the games is by player r % players.

#define FOR_EACH_VECTOR(rows)                                      \
  const u32 row = (blockIdx.x * BLOCK + threadIdx.x) / WARP;       \
  if (row >= (rows)) return
#define SHARE_OUT(item, count) for (u32 item = threadIdx.x % WARP; item < (count); item += WARP)

// Keeps a length from zero.
constexpr float TINY_SQUARE = 1e-12f;

KERNEL(normalise, IN(float) vectors, OUT(float) units, OUT(float) lengths, u32 rows, u32 width) {
  FOR_EACH_VECTOR(rows);
  const float *vector = vectors + row * width;
  float squares = 0.0f;
  SHARE_OUT(item, width) squares += vector[item] * vector[item];
  float length = sqrtf(team_sum(squares, WARP) + TINY_SQUARE);
  SHARE_OUT(item, width) units[row * width + item] = vector[item] / length;
  if (threadIdx.x % WARP == 0) lengths[row] = length;
}

// Turns the gradients of unit vectors into those of the vectors, in place. First adds the row of the optional
// `by_player` that is each one's player's.
KERNEL(normalise_backward, IN(float) units, IN(float) lengths, IN(float) by_player, OUT(float) gradients, u32 players,
       u32 rows, u32 width) {
  FOR_EACH_VECTOR(rows);
  const float *unit = units + row * width;
  float *gradient = gradients + row * width;
  float along = 0.0f;
  SHARE_OUT(item, width) {
    if (by_player) gradient[item] += by_player[row % players * width + item];
    along += gradient[item] * unit[item];
  }
  along = team_sum(along, WARP);
  SHARE_OUT(item, width) gradient[item] = (gradient[item] - along * unit[item]) / lengths[row];
}

// Turns a game's cosines with the centroids into their gradients, in place. Its cosine with its own player leaves the
// game out, and so reaches the game through `grad_games` and the player's sum through `grad_sums`. `figures` is
// (rows, 3): the game's share of the loss, of the accuracy and of the scale's gradient.
KERNEL(ge2e, IN(float) games, IN(float) sums, IN(float) signed_scale, OUT(float) all_cosines, OUT(float) grad_games,
       OUT(float) grad_sums, OUT(float) figures, float weight, u32 players, u32 rows, u32 width) {
  FOR_EACH_VECTOR(rows);
  u32 own = row % players;
  const float *game = games + row * width;
  const float *sum = sums + own * width;
  float *cosines = all_cosines + row * players;
  float scale = fabsf(*signed_scale);

  float squares = 0.0f;
  float product = 0.0f;
  SHARE_OUT(item, width) {
    float others = sum[item] - game[item];
    squares += others * others;
    product += others * game[item];
  }
  float others_length = sqrtf(team_sum(squares, WARP) + TINY_SQUARE);
  float own_cosine = team_sum(product, WARP) / others_length;

  float best = own_cosine;
  SHARE_OUT(player, players) {
    if (player == own) cosines[player] = own_cosine;
    best = fmaxf(best, cosines[player]);
  }
  best = warp_max(best);
  float total = 0.0f;
  SHARE_OUT(player, players) total += expf(scale * (cosines[player] - best));
  total = team_sum(total, WARP);

  float grad_scale = 0.0f;
  SHARE_OUT(player, players) {
    float grad_score = weight * (expf(scale * (cosines[player] - best)) / total - (player == own));
    grad_scale += grad_score * cosines[player];
    cosines[player] = player == own ? 0.0f : grad_score * scale;
  }
  grad_scale = team_sum(grad_scale, WARP);
  if (threadIdx.x % WARP == 0) {
    figures[3 * row] = weight * (logf(total) + scale * (best - own_cosine));
    figures[3 * row + 1] = own_cosine >= best ? 1.0f / rows : 0.0f;
    figures[3 * row + 2] = *signed_scale < 0.0f ? -grad_scale : grad_scale;
  }

  float grad_own = weight * (expf(scale * (own_cosine - best)) / total - 1.0f) * scale;
  SHARE_OUT(item, width) {
    float centroid = (sum[item] - game[item]) / others_length;
    float grad_others = grad_own * (game[item] - own_cosine * centroid) / others_length;
    grad_sums[row * width + item] = grad_others;
    grad_games[row * width + item] = grad_own * centroid - grad_others;
  }
}
