// The arithmetic that both product shaders share, and with it their order of summing: a row's
// products are summed over a group of columns, scaled, and then added group by group.
//
// With INTEGER, the inputs are rounded and a word holds four columns; with DOT too, one instruction
// multiplies them. Otherwise a word is one float. A *chunk* is four words.
#ifdef DOT
#extension GL_EXT_spirv_intrinsics : require
// glslang 12 has no name for these instructions.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int SignedDot(uint a, uint b, spirv_literal int packing);
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4452)
int MixedDot(uint signed_bytes, uint unsigned_bytes, spirv_literal int packing);
#endif

#define TASK ProductTask
#include "common.glsl"
#include "matrix.glsl"

TABLE(ExpertTiles, ExpertTile, 4);

layout(constant_id = 0) const uint kFormat = 0x2008;
// Whether codes are multiplied as signed bytes. Some GPUs are fast only at that, and some only at
// unsigned ones.
layout(constant_id = 1) const uint kSignedCodes = 0;

const uint kBits = kFormat & 0xFF, kBlock = kFormat >> 8 & 0xFF;
const bool kRotated = (kFormat & kRotatedFormat) != 0;
const bool kCentered = kBits == 8 && kSignedCodes != 0;

#ifdef INTEGER
#define Sums ivec4
const uint kChunks = kBlock / 16;
#else
#define Sums vec4
const uint kChunks = kBlock / 4;
#endif

// For each byte of 4-bit codes, its two levels, 16 bits apart.
shared uint level_pairs[kRotated && kBits == 4 ? 256 : 1];

Matrix matrix;
ProductPart part;
uint row_count;  // Of this workgroup.

// Returns false if the workgroup has nothing to do. It takes up to `most_rows` rows.
bool Begin(uint most_rows, uint first_output) {
  uint expert = 0;
  if (task.experts == 0) {
    row_count = min(most_rows, RowCount() - min(RowCount(), gl_WorkGroupID.y * most_rows));
  } else {
    row_count = ExpertTiles(task.tiles).at[gl_WorkGroupID.y].count;
    expert = ExpertTiles(task.tiles).at[gl_WorkGroupID.y].expert;
  }
  if (row_count == 0) return false;
  matrix = Matrices(task.matrices).at[expert * task.part_count + gl_WorkGroupID.z];
  part = ProductParts(task.parts).at[gl_WorkGroupID.z];
  if (matrix.format != kFormat || first_output >= matrix.rows) return false;
  matrix.format = kFormat;  // So that the compiler knows it.
  if (kRotated && kBits == 4) {
    for (uint pair = THREAD; pair < 256; pair += gl_WorkGroupSize.x)
      level_pairs[pair] = BiasedLevel(pair % 16) | BiasedLevel(pair / 16) << 16;
    barrier();
  }
  return true;
}

// The row that is this workgroup's `index`th. Past its last row, that one stands in.
uint RowAt(uint most_rows, uint index) {
  index = min(index, row_count - 1);
  if (task.experts == 0) return gl_WorkGroupID.y * most_rows + index;
  return ExpertTiles(task.tiles).at[gl_WorkGroupID.y].members[index];
}

uvec4 LevelsOf(uvec4 bytes) {
  return uvec4(level_pairs[bytes.x], level_pairs[bytes.y], level_pairs[bytes.z], level_pairs[bytes.w]);
}

// One of a block's chunks of a quad's weights: each of its words, for the four rows.
void LoadChunk(uint quad, uint block, uint chunk, out uvec4 words[4]) {
  Quads lines = LineAt(matrix, quad, block * kBlock);
#ifdef INTEGER
  if (kBits == 8) {
    [[unroll]] for (uint at = 0; at < 4; ++at)
      words[at] = lines.at[4 * (4 * chunk + at)] ^ (kCentered ? 0x80808080 : 0u);
    return;
  }
  [[unroll]] for (uint at = 0; at < 4; at += 2) {
    const uvec4 line = lines.at[4 * (2 * chunk + at / 2)];
    if (kRotated) {
      // These are columns 0, 1, 4, 5 and 2, 3, 6, 7. The input is rounded in the same order.
      words[at] = LevelsOf(line & 0xFF) | LevelsOf(line >> 8 & 0xFF) << 8;
      words[at + 1] = LevelsOf(line >> 16 & 0xFF) | LevelsOf(line >> 24) << 8;
    } else {
      words[at] = line & 0x0F0F0F0F;
      words[at + 1] = line >> 4 & 0x0F0F0F0F;
    }
  }
#else
  if (kBits == 32) {
    [[unroll]] for (uint at = 0; at < 4; ++at) {
      const uint column = 4 * chunk + at;
      words[at] = block * kBlock + column < matrix.columns ? lines.at[4 * column] : uvec4(0);
    }
    return;
  }
  const uvec4 line =
      kBits == 8 ? lines.at[4 * chunk] : lines.at[4 * (chunk / 2)] >> chunk % 2 * 4 & 0x0F0F0F0F;
  const ivec4 zeros = ZerosOf(matrix, quad, GroupOf(matrix, block * kBlock));
  [[unroll]] for (uint at = 0; at < 4; ++at)
    words[at] = floatBitsToUint(vec4(ivec4(line >> 8 * at & 0xFF) - zeros));
#endif
}

Quads ChunksOf(Address rounded, uint block) { return Quads(Plus(rounded, 16 * kChunks * block)); }

#ifdef INTEGER
int Dot(uint codes, uint values) {
#ifdef DOT
  return kSignedCodes != 0 ? SignedDot(values, codes, 0) : MixedDot(values, codes, 0);
#else
  int sum = 0;
  [[unroll]] for (int at = 0; at < 32; at += 8)
    sum += int(bitfieldExtract(codes, at, 8)) * bitfieldExtract(int(values), at, 8);
  return sum;
#endif
}
#endif

Sums AddChunk(Sums sums, uvec4 words[4], uvec4 values) {
  [[unroll]] for (uint at = 0; at < 4; ++at) {
#ifdef INTEGER
    const uvec4 codes = words[at];
    const uint x = values[at];
    sums += ivec4(Dot(codes.x, x), Dot(codes.y, x), Dot(codes.z, x), Dot(codes.w, x));
#else
    precise vec4 next = fma(uintBitsToFloat(words[at]), vec4(uintBitsToFloat(values[at])), sums);
    sums = next;
#endif
  }
  return sums;
}

bool EndsGroup(uint block) {
  const uint end = (block + 1) * kBlock;
  return !kRotated || (end & RotatedGroupSize(matrix, end - 1) - 1) == 0;
}

// Scales the sums of the group that `block` ends.
vec4 Term(Sums sums, uint quad, uint block, Address rounded) {
  const uint group = GroupOf(matrix, block * kBlock);
#ifdef INTEGER
  const uint at = BlockInfoOffset(matrix) + 2 * block;
  const ivec4 zeros = ZerosOf(matrix, quad, group) - (kCentered ? 128 : 0);
  const ivec4 exact = sums - zeros * int(ConstantWords(rounded).at[at + 1]);
  precise vec4 term = vec4(exact) * (ScalesOf(matrix, quad, group) * Constants(rounded).at[at]);
#else
  precise vec4 term = sums * ScalesOf(matrix, quad, group);
#endif
  return term;
}

void Store(vec4 totals, uint quad, uint row) {
  Floats result = Row(part.result, row);
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    const uint column = 4 * quad + at;
    if (column >= matrix.rows) break;
    precise float value = totals[at] * matrix.factor;
    if (!IsNull(matrix.bias)) value += Constants(matrix.bias).at[column];
    result.at[column] = value;
  }
}
