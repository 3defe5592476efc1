// A thread takes a whole vector of `width` values. Row r of the games is by player r % players.

KERNEL(normalise, const float *vectors; float *units, *lengths; u32 width;) {
  u32 start = at * in.width, end = start + in.width;
  float squares = 1e-12f;
  for (u32 item = start; item < end; item++) squares += in.vectors[item] * in.vectors[item];
  float length = in.lengths[at] = sqrtf(squares);
  for (u32 item = start; item < end; item++) in.units[item] = in.vectors[item] / length;
}

// In place, after adding row r % players of `extra` if there are players.
KERNEL(normalise_backward, float *gradients; const float *units, *lengths, *extra; u32 width, players;) {
  float *gradient = in.gradients + at * in.width, along = 0.0f;
  const float *unit = in.units + at * in.width;
  for (u32 item = 0; item < in.width; item++) {
    if (in.players) gradient[item] += in.extra[at % in.players * in.width + item];
    along += gradient[item] * unit[item];
  }
  for (u32 item = 0; item < in.width; item++) gradient[item] = (gradient[item] - along * unit[item]) / in.lengths[at];
}

// Turns a game's cosines into their gradients. The own cosine, which leaves the game out, reaches the game
// through `of_games` and the player's sum through `of_sums`. `figures` are the game's share of the loss,
// of the accuracy and of the scale's gradient.
KERNEL(ge2e, const float *games, *sums, *scale; float *cosines, *of_games, *of_sums, *figures;
       u32 width, players; float weight;) {
  u32 own = at % in.players;
  const float *game = in.games + at * in.width, *sum = in.sums + own * in.width;
  float *cosines = in.cosines + at * in.players, scale = fabsf(*in.scale), squares = 1e-12f, product = 0.0f;
  for (u32 item = 0; item < in.width; item++) {
    squares += (sum[item] - game[item]) * (sum[item] - game[item]);
    product += (sum[item] - game[item]) * game[item];
  }
  float length = sqrtf(squares), own_cosine = cosines[own] = product / length;

  float best = own_cosine, total = 0.0f, of_scale = 0.0f;
  for (u32 player = 0; player < in.players; player++) best = fmaxf(best, cosines[player]);
  for (u32 player = 0; player < in.players; player++) total += expf(scale * (cosines[player] - best));
  for (u32 player = 0; player < in.players; player++) {
    float of_score = in.weight * (expf(scale * (cosines[player] - best)) / total - (player == own));
    of_scale += of_score * cosines[player];
    cosines[player] = of_score * scale;
  }
  in.figures[3 * at] = in.weight * (logf(total) + scale * (best - own_cosine));
  in.figures[3 * at + 1] = own_cosine >= best ? 1.0f / in.rows : 0.0f;
  in.figures[3 * at + 2] = *in.scale < 0.0f ? -of_scale : of_scale;

  float of_own = cosines[own];
  cosines[own] = 0.0f;
  for (u32 item = 0; item < in.width; item++) {
    float other = (sum[item] - game[item]) / length, of_others = of_own * (game[item] - own_cosine * other) / length;
    in.of_sums[at * in.width + item] = of_others;
    in.of_games[at * in.width + item] = of_own * other - of_others;
  }
}
