// Many rows times a matrix. A workgroup takes a tile of the result, and brings both operands into
// shared memory a block at a time. An invocation takes a quad and four rows.
//
// With COOPERATIVE, the subgroups multiply each block as cooperative matrices. The sums are exact
// integers, so the bits are the same.
#version 460
#extension GL_GOOGLE_include_directive : require
#ifdef COOPERATIVE
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#endif

layout(local_size_x = 128) in;
#include "product.glsl"

const uint kQuads = kTileOutputs / 4;
const uint kWords = 4 * kChunks;

Sums sums[4];

#ifdef COOPERATIVE
layout(constant_id = 2) const uint kM = 16;
layout(constant_id = 3) const uint kN = 16;
layout(constant_id = 4) const uint kK = 16;
// The most accumulators that a subgroup takes.
layout(constant_id = 5) const uint kOwn = 2;
const uint kAcross = kTileOutputs / kN, kAccumulators = kTileRows / kM * kAcross;

#define Accumulator coopmat<int, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>
Accumulator accumulators[kOwn];

shared uint weights[kTileOutputs * kWords];  // [output][word]
shared uint values[kTileRows * kWords];      // [row][word]
shared int results[kTileRows * kTileOutputs];

void ShareWeights(uint quad, uint word, uvec4 words) {
  [[unroll]] for (uint at = 0; at < 4; ++at) weights[(4 * quad + at) * kWords + word] = words[at];
}

void ShareValues(uint row, uint chunk, uvec4 words) {
  [[unroll]] for (uint at = 0; at < 4; ++at) values[row * kWords + 4 * chunk + at] = words[at];
}

void ClearSums() {
  [[unroll]] for (uint own = 0; own < kOwn; ++own) accumulators[own] = Accumulator(0);
}

void AddBlock(bool ends_group) {
  [[unroll]] for (uint own = 0; own < kOwn; ++own) {
    const uint index = gl_SubgroupID + own * gl_NumSubgroups;
    if (index >= kAccumulators) continue;
    const uint row = index / kAcross * kM, column = index % kAcross * kN;
    for (uint word = 0; word < kWords; word += kK / 4) {
      coopmat<int8_t, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA> a;
      coopmat<int8_t, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB> b;
      coopMatLoad(a, values, row * kWords + word, kWords, gl_CooperativeMatrixLayoutRowMajor);
      coopMatLoad(b, weights, column * kWords + word, kWords, gl_CooperativeMatrixLayoutColumnMajor);
      accumulators[own] = coopMatMulAdd(a, b, accumulators[own]);
    }
    if (!ends_group) continue;
    coopMatStore(accumulators[own], results, row * kTileOutputs + column, kTileOutputs,
                 gl_CooperativeMatrixLayoutRowMajor);
  }
  barrier();
  [[unroll]] for (uint row = 0; row < 4; ++row) {
    const uint at = (THREAD / kQuads * 4 + row) * kTileOutputs + THREAD % kQuads * 4;
    if (ends_group) sums[row] = ivec4(results[at], results[at + 1], results[at + 2], results[at + 3]);
  }
}
#else
shared uvec4 weights[kWords * kQuads];      // [word][quad]
shared uvec4 values[kChunks * kTileRows];  // [chunk][row]

void ShareWeights(uint quad, uint word, uvec4 words) { weights[word * kQuads + quad] = words; }
void ShareValues(uint row, uint chunk, uvec4 words) { values[chunk * kTileRows + row] = words; }

void ClearSums() {
  [[unroll]] for (uint row = 0; row < 4; ++row) sums[row] = Sums(0);
}

void AddBlock(bool ends_group) {
  for (uint chunk = 0; chunk < kChunks; ++chunk) {
    uvec4 words[4];
    [[unroll]] for (uint at = 0; at < 4; ++at)
      words[at] = weights[(4 * chunk + at) * kQuads + THREAD % kQuads];
    [[unroll]] for (uint row = 0; row < 4; ++row)
      sums[row] = AddChunk(sums[row], words, values[chunk * kTileRows + THREAD / kQuads * 4 + row]);
  }
  barrier();
}
#endif

void main() {
  if (!Begin(kTileRows, GROUP_X * kTileOutputs)) return;
  const uint own_quad = GROUP_X * kQuads + THREAD % kQuads, first_row = THREAD / kQuads * 4;
  // Past the last panel, its last quad stands in.
  const uint quad = min(own_quad, CeilDiv(matrix.rows, 16) * 4 - 1);
  const Address loaded_row = RowAddress(part.rounded, RowAt(kTileRows, THREAD % kTileRows));
  uint rows[4];
  precise vec4 totals[4];
  [[unroll]] for (uint row = 0; row < 4; ++row) {
    rows[row] = RowAt(kTileRows, first_row + row);
    totals[row] = vec4(0);
  }
  ClearSums();

  for (uint block = 0; block < matrix.padded / kBlock; ++block) {
    if (THREAD / kQuads < kChunks) {
      uvec4 words[4];
      LoadChunk(quad, block, THREAD / kQuads, words);
      [[unroll]] for (uint at = 0; at < 4; ++at)
        ShareWeights(THREAD % kQuads, THREAD / kQuads * 4 + at, words[at]);
    }
    for (uint chunk = THREAD / kTileRows; chunk < kChunks; chunk += gl_WorkGroupSize.x / kTileRows)
      ShareValues(THREAD % kTileRows, chunk, ChunksOf(loaded_row, block).at[chunk]);
    barrier();
    AddBlock(EndsGroup(block));
    if (!EndsGroup(block)) continue;
    [[unroll]] for (uint row = 0; row < 4; ++row)
      totals[row] += Term(sums[row], quad, block, RowAddress(part.rounded, rows[row]));
    ClearSums();
  }
  [[unroll]] for (uint row = 0; row < 4; ++row) {
    if (first_row + row < row_count) Store(totals[row], own_quad, rows[row]);
  }
}
