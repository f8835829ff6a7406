// Reads a matrix in the package's layout. A *quad* is four neighbouring rows of a panel, counted
// through the whole matrix, and a *line* is the word that each of them has for some columns.

TABLE(Matrices, Matrix, 8);
TABLE(ProductParts, ProductPart, 8);

// The levels of a rotated matrix's 4-bit codes, plus kLevelBias, a byte each.
const uint kLevelBias = 21;
const uvec4 kBiasedLevels = uvec4(0x0B080500, 0x1412100E, 0x1C1A1816, 0x2A25211E);
const float kResidualStep = 0.875;

uint BiasedLevel(uint code) { return kBiasedLevels[code / 4] >> code % 4 * 8 & 0xFF; }

uint BitsOf(uint format) { return format & 0xFF; }
uint BlockOf(uint format) { return format >> 8 & 0xFF; }
bool IsRotated(uint format) { return (format & kRotatedFormat) != 0; }

// The size of the rotated group that holds a column.
uint RotatedGroupSize(Matrix matrix, uint column) {
  const uint left = matrix.padded - column / 256 * 256;
  return left >= 256 ? 256 : left >= 128 && column % 256 < 128 ? 128 : 64;
}

uint GroupOf(Matrix matrix, uint column) {
  if (!IsRotated(matrix.format)) return column >> findLSB(matrix.group);
  const bool is_last_of_two = matrix.padded % 256 == 192 && column + 64 >= matrix.padded;
  return column / 256 + (is_last_of_two ? 1 : 0);
}

// The next line is 4 quads further.
Quads LineAt(Matrix matrix, uint quad, uint column) {
  const uint bits = BitsOf(matrix.format);
  const uint lines = bits == 32 ? matrix.columns : matrix.padded * bits / 32;
  return Quads(Plus(matrix.codes, 16 * ((quad / 4 * lines + column * bits / 32) * 4 + quad % 4)));
}

uint ScaleIndex(Matrix matrix, uint quad, uint group) {
  return (quad / 4 * matrix.groups + group) * 4 + quad % 4;
}

vec4 ScalesOf(Matrix matrix, uint quad, uint group) {
  if (BitsOf(matrix.format) == 32) return vec4(1);
  const uint at = matrix.scales / 4 + 2 * ScaleIndex(matrix, quad, group);
  const uint a = ConstantWords(matrix.codes).at[at], b = ConstantWords(matrix.codes).at[at + 1];
  if (!IsRotated(matrix.format)) return vec4(unpackHalf2x16(a), unpackHalf2x16(b));
  return uintBitsToFloat(uvec4(a << 16, a & 0xFFFF0000, b << 16, b & 0xFFFF0000));
}

// What is subtracted from a code, or from a biased level.
ivec4 ZerosOf(Matrix matrix, uint quad, uint group) {
  const uint bits = BitsOf(matrix.format);
  if (matrix.zeros == 0) return ivec4(bits != 4 ? 128 : IsRotated(matrix.format) ? kLevelBias : 8);
  const uint word = ConstantWords(matrix.codes).at[matrix.zeros / 4 + ScaleIndex(matrix, quad, group)];
  return ivec4(uvec4(word) >> uvec4(0, 8, 16, 24) & 0xFF);
}

// What a weight's residual adds to its code or level.
float ResidualOf(Matrix matrix, uint row, uint column) {
  const uint word = ConstantWords(matrix.codes).at[matrix.residuals / 4 + row * (matrix.padded / 16) + column / 16];
  return (float(word >> column % 16 * 2 & 3) - 1.5) * (IsRotated(matrix.format) ? kResidualStep : 0.25);
}

// The offsets in a rounded row, in words.
uint BlockInfoOffset(Matrix matrix) { return matrix.padded / 4; }
uint UnroundedOffset(Matrix matrix) {
  if ((matrix.format & kFloatMathFormat) != 0) return 0;
  return BlockInfoOffset(matrix) + 2 * matrix.padded / BlockOf(matrix.format);
}
