// A few rows times a matrix, which is read once and straight from memory. A workgroup takes a
// panel, and each invocation a quad and every so many blocks.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x_id = 3) in;
layout(constant_id = 2) const uint kRows = 1;
#include "product.glsl"

const uint kSlices = gl_WorkGroupSize.x / 4;

// [row][invocation]: a block's integer sums if its group is wider, and else its term.
shared uvec4 partials[kRows * gl_WorkGroupSize.x];

void main() {
  if (!Begin(kRows, GROUP_X * 16)) return;
  const uint quad = GROUP_X * 4 + THREAD % 4, slice = THREAD / 4;
  const uint blocks = matrix.padded / kBlock;
  Address rounded[kRows];
  [[unroll]] for (uint row = 0; row < kRows; ++row)
    rounded[row] = RowAddress(part.rounded, RowAt(kRows, row));
  // The first slices also add up the blocks, each for one row.
  const uint own_row = RowAt(kRows, slice);
  precise vec4 totals = vec4(0);
  Sums group_sums = Sums(0);

  for (uint first = 0; first < blocks; first += kSlices) {
    const uint block = first + slice;
    if (block < blocks) {
      Sums sums[kRows];
      [[unroll]] for (uint row = 0; row < kRows; ++row) sums[row] = Sums(0);
      for (uint chunk = 0; chunk < kChunks; ++chunk) {
        uvec4 words[4];
        LoadChunk(quad, block, chunk, words);
        [[unroll]] for (uint row = 0; row < kRows; ++row)
          sums[row] = AddChunk(sums[row], words, ChunksOf(rounded[row], block).at[chunk]);
      }
      [[unroll]] for (uint row = 0; row < kRows; ++row) {
        partials[row * gl_WorkGroupSize.x + THREAD] =
            kRotated ? uvec4(sums[row]) : floatBitsToUint(Term(sums[row], quad, block, rounded[row]));
      }
    }
    barrier();
    for (uint at = 0; slice < row_count && at < min(kSlices, blocks - first); ++at) {
      const uvec4 partial = partials[slice * gl_WorkGroupSize.x + 4 * at + THREAD % 4];
      if (!kRotated) {
        totals += uintBitsToFloat(partial);
        continue;
      }
      group_sums += Sums(partial);
      if (!EndsGroup(first + at)) continue;
      totals += Term(group_sums, quad, first + at, RowAddress(part.rounded, own_row));
      group_sums = Sums(0);
    }
    barrier();
  }
  if (slice < row_count) Store(totals, quad, own_row);
}
