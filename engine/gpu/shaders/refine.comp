// Adds the residuals' contribution to the largest outputs of a product, in three dispatches: see
// kPiles in engine/fused/plan/operation.h.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 64) in;
#define TASK RefineTask
#include "common.glsl"
#include "matrix.glsl"

layout(constant_id = 0) const uint kPhase = 0;

const uint kThreads = gl_WorkGroupSize.x;

shared uint is_large[2];  // A bit for each invocation.
shared float partials[kThreads];

void FindMaximum(uint pile, Floats values, uint width, Floats maxima) {
  float maximum = kLowest;
  for (uint at = pile; at < width; at += kRefinePiles) {
    const float value = values.at[at];
    if (!IsNan(value)) maximum = max(maximum, value);
  }
  maxima.at[pile] = maximum;
}

// The pile whose maximum has the right rank writes it.
void FindThreshold(uint pile, Floats maxima) {
  const float own = maxima.at[pile];
  uint rank = 0;
  for (uint other = 0; other < kRefinePiles; ++other) {
    const float maximum = maxima.at[other];
    if (maximum > own || (maximum == own && other < pile)) ++rank;
  }
  if (rank == kRefinedPiles) maxima.at[kRefinePiles] = own;
}

// Every invocation gets the result.
float ResidualProduct(Matrix matrix, uint output_row, Floats rounded) {
  float sum = 0;
  for (uint start = 16 * THREAD; start < matrix.padded; start += 16 * kThreads) {
    float partial = 0;
    [[unroll]] for (uint at = 0; at < 16; ++at)
      partial += ResidualOf(matrix, output_row, start + at) * rounded.at[UnroundedOffset(matrix) + start + at];
    sum += partial * ScalesOf(matrix, output_row / 4, GroupOf(matrix, start))[output_row % 4];
  }
  partials[THREAD] = sum;
  barrier();
  sum = 0;
  [[unroll]] for (uint at = 0; at < kThreads; ++at) sum += partials[at];
  barrier();
  return sum * matrix.factor;
}

// A workgroup takes a pile.
void Refine(uint pile, ProductPart part, uint row, Floats maxima) {
  const float threshold = maxima.at[kRefinePiles];
  if (maxima.at[pile] <= threshold) return;
  const Matrix matrix = Matrices(task.matrix).at[0];
  Floats values = Row(part.result, row);
  for (uint first = pile; first < matrix.rows; first += kThreads * kRefinePiles) {
    const uint own = first + THREAD * kRefinePiles;
    if (THREAD < 2) is_large[THREAD] = 0;
    barrier();
    if (own < matrix.rows && values.at[own] > threshold) atomicOr(is_large[THREAD / 32], 1u << THREAD % 32);
    barrier();
    for (uint word = 0; word < 2; ++word) {
      for (uint left = is_large[word]; left != 0; left &= left - 1) {
        const uint at = first + (32 * word + findLSB(left)) * kRefinePiles;
        const float added = ResidualProduct(matrix, at, Row(part.rounded, row));
        if (at == own) values.at[own] += added;
      }
    }
    barrier();
  }
}

void main() {
  const uint row = gl_WorkGroupID.y, pile = GROUP_X * kThreads + THREAD;
  if (row >= RowCount()) return;
  const ProductPart part = ProductParts(task.part).at[0];
  Floats maxima = Row(task.maxima, row);
  if (kPhase == 0 && pile < kRefinePiles) FindMaximum(pile, Row(part.result, row), part.result.width, maxima);
  if (kPhase == 1 && pile < kRefinePiles) FindThreshold(pile, maxima);
  if (kPhase == 2) Refine(GROUP_X, part, row, maxima);
}
