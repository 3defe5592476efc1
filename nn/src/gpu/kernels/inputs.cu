struct BitPlane {
  // The low half first.
  u32 squares[2];
  float value;
};

// From `count` planes for each board to (boards x 64, channels). Channels past the planes are zero.
KERNEL(expand_planes, IN(BitPlane) planes, OUT(Reals) boards, u32 count, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  u32 square = row % 64;
  Floats values = splat(0.0f);
  EACH(lane) {
    u32 channel = column * LANES + lane;
    const BitPlane *plane = planes + row / 64 * count + channel;
    if (channel < count && plane->squares[square / 32] >> square % 32 & 1) values[lane] = plane->value;
  }
  store(boards, index, values);
}

constexpr float LOG2_OF_10000 = 13.2877124f;
constexpr float TURNS_PER_RADIAN = 0.159154943f;

// The sine and cosine encoding of each row's position.
KERNEL(positional_encoding, IN(u32) positions, OUT(Reals) waves, u32 rows, u32 width) {
  FOR_EACH_PACK(rows, width);
  Floats values;
  EACH(lane) {
    u32 channel = column * LANES + lane;
    float turns = positions[row] * exp2f(-LOG2_OF_10000 * (channel - channel % 2) / width) * TURNS_PER_RADIAN;
    // In half turns the sine needs no reduction of large angles, which would take local memory.
    values[lane] = channel % 2 ? cospif(2.0f * turns) : sinpif(2.0f * turns);
  }
  store(waves, index, values);
}
