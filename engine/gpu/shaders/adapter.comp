// Adds the updates of each row's adapter to a product's results. A workgroup takes some outputs of
// one row and part. It computes the narrow product for itself, which saves a dispatch.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 128) in;
#define TASK ProductTask
#include "common.glsl"
#include "matrix.glsl"

TABLE(UpdateLists, UpdateList, 8);
TABLE(Updates, Update, 8);

const uint kThreads = gl_WorkGroupSize.x;

shared vec4 partials[kThreads];
shared float narrow[kMostRank];

void MultiplyDown(Update update, Floats source) {
  for (uint panel = 0; 16 * panel < update.rank; ++panel) {
    vec4 sums = vec4(0);
    for (uint column = THREAD / 4; column < task.source.width; column += kThreads / 4) {
      const uvec4 weights = Quads(update.down).at[(panel * task.source.width + column) * 4 + THREAD % 4];
      sums += uintBitsToFloat(weights) * source.at[column];
    }
    partials[THREAD] = sums;
    barrier();
    if (THREAD < 16) {
      float sum = 0;
      [[unroll]] for (uint slice = 0; slice < kThreads; slice += 4) sum += partials[slice + THREAD / 4][THREAD % 4];
      narrow[16 * panel + THREAD] = sum;
    }
    barrier();
  }
}

void main() {
  const uint row = GROUP_X, start = gl_WorkGroupID.y * kUpdateOutputs, end = start + kUpdateOutputs;
  if (row >= RowCount()) return;
  const Address adapter = SEQUENCE(InfoOf(row).sequence).adapter;
  if (IsNull(adapter)) return;
  const ProductPart part = ProductParts(task.parts).at[gl_WorkGroupID.z];
  const UpdateList list = UpdateLists(adapter).at[part.value];
  Floats result = Row(part.result, row);
  for (uint index = 0; index < list.count; ++index) {
    const Update update = Updates(list.updates).at[index];
    if (update.first_output >= end || update.first_output + update.outputs <= start) continue;
    MultiplyDown(update, Row(task.source, row));
    for (uint at = start + THREAD; at < min(end, update.first_output + update.outputs); at += kThreads) {
      if (at < update.first_output) continue;
      const uint own = at - update.first_output, first = own / 16 * update.rank * 16 + own % 16;
      float sum = 0;
      for (uint column = 0; column < update.rank; ++column)
        sum += Constants(update.up).at[first + 16 * column] * narrow[column];
      result.at[at] += sum;
    }
    barrier();
  }
}
