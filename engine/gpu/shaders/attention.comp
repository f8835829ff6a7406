// Attention over KV pages. A workgroup takes a few queries that share a KV head, and one split of
// the spans. In a span, each invocation first scores a position, and then sums a column of the
// values. A position that a query does not see changes nothing, so a query's result does not
// depend on the others in its workgroup.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 64) in;
#define TASK AttentionTask
#include "common.glsl"
#include "kv.glsl"

layout(constant_id = 0) const uint kType = 0;
layout(constant_id = 1) const uint kHeadSize = 64;
layout(constant_id = 2) const uint kValueSize = 64;
// The queries are this many heads of this many rows.
layout(constant_id = 3) const uint kHeads = 1;
layout(constant_id = 4) const uint kRows = 1;

const uint kQueries = kHeads * kRows, kKeyQuads = (kHeadSize + 3) / 4;
const uint kColumns = (kValueSize + kSpanPositions - 1) / kSpanPositions;

shared vec4 queries[kQueries * kKeyQuads];
shared float weights[kQueries * kSpanPositions];
shared float maxima[kQueries * 8];

// The values are read this many positions at a time, so that the loads wait together.
const uint kRun = 8;
const uint kPaddedSize = (kValueSize + 15) / 16 * 16;

// A place in a slab. Of its index and that of an element after it, one must start a word.
struct Cursor {
  Address word;
  uint shift;
};

Cursor CursorAt(Address first, uint index) {
  const uint bits = ElementBits(kType);
  return Cursor(Plus(first, index * bits / 32 * 4), index * bits % 32);
}

float LoadElement(Cursor cursor, uint index) {
  const uint bits = ElementBits(kType), shift = cursor.shift + index * bits % 32;
  const uint word = ConstantWords(cursor.word).at[index * bits / 32];
  if (kType == kF32Pages) return uintBitsToFloat(word);
  if (kType == kF16Pages) return unpackHalf2x16(word >> shift).x;
  return float(bitfieldExtract(int(word), int(shift), int(bits)));
}

float ScaleOf(Address slab, uint first, uint index) {
  return HasScales(kType) ? Constants(Plus(slab, task.layer.scales + 4 * first)).at[index] : 1;
}

uint FirstVisible(uint position) {
  return task.window == 0 ? 0 : position + 1 - min(position + 1, task.window);
}

float Adjust(float score, uint head, uint distance) {
  precise float adjusted = score * task.scale;
  if (task.softcap != 0) adjusted = Tanh(adjusted / task.softcap) * task.softcap;
  if (!IsNull(task.slopes)) adjusted -= Constants(task.slopes).at[head] * float(distance);
  if (!IsNull(task.biases))
    adjusted += Constants(task.biases).at[head * task.distances + min(distance, task.distances - 1)];
  return adjusted;
}

void main() {
  const uint head_sets = CeilDiv(task.group, kHeads), first_row = GROUP_X / head_sets;
  if (first_row >= RowCount()) return;
  const RowInfo info = InfoOf(first_row);
  const SequenceInfo sequence = SEQUENCE(info.sequence);
  if ((first_row - sequence.first_row) % kRows != 0) return;
  const uint rows = min(kRows, sequence.first_row + sequence.count - first_row);
  const uint kv_head = gl_WorkGroupID.y, split = gl_WorkGroupID.z;
  const uint first_member = GROUP_X % head_sets * kHeads, heads = min(kHeads, task.group - first_member);
  const uint first_head = kv_head * task.group + first_member;
  const bool is_cross = task.layer.kind == kCrossPages;
  const uint begin = FirstVisible(info.position);
  const uint end = is_cross ? sequence.cross_length : info.position + rows;
  if (split * kSpanPositions >= end) return;

  // Past the last row or head, that one stands in.
#define ROW_OF(query) min(query / kHeads, rows - 1)
#define HEAD_OF(query) (first_head + min(query % kHeads, heads - 1))
  for (uint at = THREAD; at < kQueries * kKeyQuads; at += kSpanPositions) {
    const uint query = at / kKeyQuads, element = at % kKeyQuads * 4;
    Floats source = Row(task.queries, first_row + ROW_OF(query));
    vec4 quad = vec4(0);
    [[unroll]] for (uint lane = 0; lane < 4; ++lane) {
      if (element + lane < kHeadSize) quad[lane] = source.at[HEAD_OF(query) * kHeadSize + element + lane];
    }
    queries[at] = quad;
  }
  precise float highest[kQueries], sums[kQueries], totals[kQueries * kColumns];
  [[unroll]] for (uint query = 0; query < kQueries; ++query) {
    highest[query] = kLowest;
    sums[query] = 0;
    [[unroll]] for (uint column = 0; column < kColumns; ++column) totals[query * kColumns + column] = 0;
  }
  barrier();

  const uint stride = task.splits * kSpanPositions;
  uint start = begin / stride * stride + split * kSpanPositions;
  if (start + kSpanPositions <= begin) start += stride;
  for (; start < end; start += stride) {
    const uint position = start + THREAD;
    precise float scores[kQueries];
    [[unroll]] for (uint query = 0; query < kQueries; ++query) scores[query] = 0;
    float key_scale = 0;
    if (position >= begin && position < end) {
      const Address slab = SlabOf(task.layer, info.sequence, position, kv_head);
      key_scale = ScaleOf(slab, position % kPageTokens, 0);
      for (uint first = 0; first < kKeyQuads; first += 4) {
        const Cursor keys = CursorAt(slab, KeyIndex(kType, position % kPageTokens, 4 * first));
        [[unroll]] for (uint quad = 0; quad < 4; ++quad) {
          if (kKeyQuads % 4 != 0 && first + quad >= kKeyQuads) continue;
          vec4 key = vec4(0);
          [[unroll]] for (uint lane = 0; lane < 4; ++lane) {
            if (kHeadSize % 4 == 0 || 4 * (first + quad) + lane < kHeadSize)
              key[lane] = LoadElement(keys, KeyIndex(kType, 0, 4 * quad + lane));
          }
          [[unroll]] for (uint query = 0; query < kQueries; ++query) {
            const vec4 x = queries[query * kKeyQuads + first + quad];
            scores[query] = fma(x.y, key.y, fma(x.x, key.x, scores[query]));
            scores[query] = fma(x.w, key.w, fma(x.z, key.z, scores[query]));
          }
        }
      }
    }
    bool sees[kQueries];
    [[unroll]] for (uint query = 0; query < kQueries; ++query) {
      const uint own = is_cross ? end - 1 : info.position + ROW_OF(query);
      sees[query] = position <= own && position >= FirstVisible(own);
      scores[query] = sees[query] ? Adjust(scores[query] * key_scale, HEAD_OF(query), own - position) : kLowest;
      weights[query * kSpanPositions + THREAD] = IsNan(scores[query]) ? kLowest : scores[query];
    }
    barrier();
    for (uint at = THREAD; at < kQueries * 8; at += kSpanPositions) {
      float maximum = kLowest;
      [[unroll]] for (uint lane = 0; lane < 8; ++lane) maximum = max(maximum, weights[8 * at + lane]);
      maxima[at] = maximum;
    }
    barrier();
    [[unroll]] for (uint query = 0; query < kQueries; ++query) {
      float maximum = highest[query];
      [[unroll]] for (uint lane = 0; lane < 8; ++lane) maximum = max(maximum, maxima[8 * query + lane]);
      precise float kept = maximum > highest[query] ? exp(max(highest[query] - maximum, -200)) : 1;
      precise float weight = IsNan(scores[query]) ? scores[query] : exp(max(scores[query] - maximum, -200));
      weights[query * kSpanPositions + THREAD] = sees[query] ? weight : 0;
      highest[query] = maximum;
      sums[query] *= kept;
      [[unroll]] for (uint column = 0; column < kColumns; ++column) totals[query * kColumns + column] *= kept;
    }
    barrier();
    // A run may reach past the end, where a page holds zeros or older values.
    const uint runs_end = min(end, start + kSpanPositions);
    for (uint first = max(start, begin / kRun * kRun); first < runs_end; first += kRun) {
      const Address slab = SlabOf(task.layer, info.sequence, first, kv_head);
      const uint slot = first % kPageTokens;
      [[unroll]] for (uint column = 0; column < kColumns; ++column) {
        const uint element = min(column * kSpanPositions + THREAD, kValueSize - 1);
        const Cursor values =
            CursorAt(Plus(slab, task.layer.values), ValueIndex(kType, kPaddedSize, slot, element));
        [[unroll]] for (uint at = 0; at < kRun; ++at) {
          precise float value = ScaleOf(slab, kPageTokens + slot, at) *
                                LoadElement(values, ValueIndex(kType, kPaddedSize, at, 0));
          [[unroll]] for (uint query = 0; query < kQueries; ++query) {
            const float weight = weights[query * kSpanPositions + first - start + at];
            const uint total = query * kColumns + column;
            totals[total] = fma(weight, value, totals[total]);
            if (column == 0) sums[query] += weight;
          }
        }
      }
    }
    barrier();
  }

  [[unroll]] for (uint query = 0; query < kQueries; ++query) {
    if (query / kHeads >= rows || query % kHeads >= heads) continue;
    const uint head = (first_row + query / kHeads) * task.layer.heads * task.group + HEAD_OF(query);
    const uint first = (head * task.splits + split) * (kValueSize + 2);
    if (THREAD < 2) Floats(task.partials).at[first + THREAD] = THREAD == 0 ? highest[query] : sums[query];
    [[unroll]] for (uint column = 0; column < kColumns; ++column) {
      const uint element = column * kSpanPositions + THREAD;
      if (element < kValueSize) Floats(task.partials).at[first + 2 + element] = totals[query * kColumns + column];
    }
  }
}
