KERNEL(look_up, const Floats *table; const u32 *indices, *factors; Reals *sums; u32 group, has_factors;) {
  Floats sum = zeros();
  for (u32 item = row * in.group; item < (row + 1) * in.group; item++) {
    float factor = in.has_factors ? __uint_as_float(in.factors[item]) : 1.0f;
    sum = plus(sum, times(in.table[in.indices[item] * in.columns + column], factor));
  }
  in.sums[at] = narrow(sum);
}

// Any two rows may add to one entry, so the order of these sums, and their last bits, vary.
KERNEL(look_up_backward, const Reals *of_sums; const u32 *indices, *factors; Floats *of_table; u32 group, has_factors;) {
  Floats gradient = widen(in.of_sums[at]);
  for (u32 item = row * in.group; item < (row + 1) * in.group; item++) {
    float factor = in.has_factors ? __uint_as_float(in.factors[item]) : 1.0f;
    if (factor == 0.0f) continue;
    EACH(i) atomicAdd(&in.of_table[in.indices[item] * in.columns + column].lane[i], factor * gradient.lane[i]);
  }
}

KERNEL(numbers, const Floats *given; Reals *numbers;) { in.numbers[at] = narrow(in.given[at]); }

// A plane is three words: the two halves of a bitboard, and the value on its squares.
KERNEL(expand_planes, const u32 *planes; Reals *boards; u32 count;) {
  Floats values = zeros();
  EACH(i) if (column * LANES + i < in.count) {
    const u32 *plane = in.planes + 3 * (row / 64 * in.count + column * LANES + i);
    if (plane[row / 32 % 2] >> row % 32 & 1) values.lane[i] = __uint_as_float(plane[2]);
  }
  in.boards[at] = narrow(values);
}

KERNEL(positions, const u32 *numbers; Reals *waves;) {
  Floats waves;
  EACH(i) {
    u32 place = column * LANES + i;
    float angle = in.numbers[row] * exp2f(-13.2877124f * (place - place % 2) / (in.columns * LANES));
    waves.lane[i] = place % 2 ? cosf(angle) : sinf(angle);
  }
  in.waves[at] = narrow(waves);
}
