// Prepares a product's input: rotates it if the matrix is rotated, and rounds it to the same bytes
// as the CPU does. A workgroup takes some columns of one row for one part, four to an invocation.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 64) in;
#define TASK ProductTask
#define SHARING coherent
#include "common.glsl"
#include "matrix.glsl"
#include "elementwise.glsl"

// The bound that lets a CPU sum half a block in 16 bits: see engine/kernels/common/rotated_input.h.
const uint kMostMagnitude = 32767 / kLevelBias;

shared vec4 exchanged[64];
shared uint packed_values[64];
// For each group or block, by its first column / 16.
shared uint largest[16];
shared int totals[16];
shared uint half_magnitudes[8];

// Hadamard's transform, of a group of `size` columns.
vec4 Rotate(vec4 x, uint size) {
  precise vec4 y = x.xxzz + vec4(x.y, -x.y, x.w, -x.w);
  y = y.xyxy + vec4(y.zw, -y.zw);
  for (uint distance = 1; distance < 64; distance *= 2) {
    exchanged[THREAD] = y;
    barrier();
    if (4 * distance < size) y = exchanged[THREAD ^ distance] + ((THREAD & distance) != 0 ? -y : y);
    barrier();
  }
  return y;
}

ivec4 Round(vec4 x, uint magnitude_bits, float steps) {
  const float magnitude = uintBitsToFloat(magnitude_bits);
  if (magnitude_bits >= kInfinityBits || magnitude <= 1e-35) return ivec4(0);
  return clamp(ivec4(roundEven(x * (steps / magnitude))), -127, 127);
}

void main() {
  const uint chosen = max(task.choices.width, 1), row = GROUP_X;
  if (row >= RowCount() * chosen) return;
  uint expert = 0;
  if (task.experts != 0) {
    const float choice = Row(task.choices, row / chosen).at[row % chosen];
    if (!IsIndex(choice, task.experts)) return;
    expert = uint(choice);
  }
  const Matrix matrix = Matrices(task.matrices).at[expert * task.part_count + gl_WorkGroupID.z];
  const uint start = gl_WorkGroupID.y * kRoundColumns, column = start + 4 * THREAD;
  if (start >= matrix.padded) return;
  if (THREAD < 16) {
    largest[THREAD] = 0;
    totals[THREAD] = 0;
    half_magnitudes[THREAD / 2] = 0;
  }
  if (!IsNull(task.producer)) {
    const RowOp op = RowOps(task.producer).at[0];
    const Columns columns = Columns(start + THREAD, start + kRoundColumns);
    if (op.kind == kFoldOp) {
      Fold(FoldOps(op.parameters).at[0], row, columns);
    } else {
      Activate(ActivateOps(op.parameters).at[0], row, columns);
    }
  }
  SyncMemory();

  const bool rotated = IsRotated(matrix.format), is_inside = column < matrix.padded;
  Floats source = Row(task.source, task.source_has_members != 0 ? row : row / chosen);
  precise vec4 x = vec4(0);
  [[unroll]] for (uint at = 0; at < 4; ++at) {
    if (column + at >= matrix.columns) break;
    x[at] = source.at[column + at];
    if (rotated) x[at] *= Constants(matrix.codes).at[matrix.factors / 4 + column + at];
  }
  const uint block = BlockOf(matrix.format), size = rotated ? RotatedGroupSize(matrix, column) : block;
  if (rotated) x = Rotate(x, size);
  Floats rounded = Row(ProductParts(task.parts).at[gl_WorkGroupID.z].rounded, row);
  const bool keeps_floats = (matrix.format & kFloatMathFormat) != 0;
  if (is_inside && (keeps_floats || matrix.residuals != 0)) {
    [[unroll]] for (uint at = 0; at < 4; ++at) rounded.at[UnroundedOffset(matrix) + column + at] = x[at];
  }
  if (keeps_floats) return;

  const uint slot = 4 * THREAD / size * size / 16;
  const uvec4 bits = floatBitsToUint(x) & 0x7FFFFFFF;
  atomicMax(largest[slot], max(max(bits.x, bits.y), max(bits.z, bits.w)));
  barrier();
  float steps = 127;
  ivec4 values = Round(x, largest[slot], steps);
  const bool has_levels = rotated && BitsOf(matrix.format) == 4;
  if (has_levels) {
    atomicAdd(half_magnitudes[THREAD / 16 * 2], uint(abs(values.x) + abs(values.y)));
    atomicAdd(half_magnitudes[THREAD / 16 * 2 + 1], uint(abs(values.z) + abs(values.w)));
    barrier();
    uint most = 0;
    for (uint at = slot / 2; at < slot / 2 + size / 32; ++at) most = max(most, half_magnitudes[at]);
    if (most > kMostMagnitude) steps = 127.0 * float(kMostMagnitude - 17) / float(most + 17);
    values = Round(x, largest[slot], steps);
  }
  atomicAdd(totals[slot], values.x + values.y + values.z + values.w);
  const uvec4 bytes = uvec4(values) & 0xFF;
  uint word = packed_values[THREAD] = bytes.x | bytes.y << 8 | bytes.z << 16 | bytes.w << 24;
  barrier();
  if (!is_inside) return;
  if (has_levels) {  // See LoadChunk.
    const uint other = packed_values[THREAD ^ 1];
    word = THREAD % 2 == 0 ? (word & 0xFFFF) | other << 16 : other >> 16 | (word & 0xFFFF0000);
  }
  Words words = Words(Address(rounded));
  words.at[column / 4] = word;
  if (column % block != 0) return;
  const uint info = BlockInfoOffset(matrix) + 2 * (column / block);
  words.at[info] = largest[slot] >= kInfinityBits ? kNanBits
                                                  : floatBitsToUint(uintBitsToFloat(largest[slot]) / steps);
  words.at[info + 1] = uint(totals[slot]);
}
