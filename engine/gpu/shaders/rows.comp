// Runs a list of operators on each row, so that all that lies between two products is one dispatch.
// A workgroup takes a row, or some columns of it if the list has only one, elementwise operator.
#version 460
#extension GL_GOOGLE_include_directive : require

layout(local_size_x = 256) in;
#define TASK RowsTask
#define SHARING coherent
#include "common.glsl"
#include "elementwise.glsl"
#include "kv.glsl"
#include "matrix.glsl"

TABLE(NormOps, NormOp, 8);
TABLE(GroupedOps, GroupedOp, 8);
TABLE(EmbedOps, EmbedOp, 8);
TABLE(StoreKvOps, StoreKvOp, 8);
TABLE(IdRanges, IdRange, 4);

const uint kThreads = gl_WorkGroupSize.x, kSmallTeam = 16;

shared float exchanged[kThreads];

// The invocations work in teams, each on one part of a row, such as a head.
struct Team {
  uint size;
  uint first;  // This invocation's first column, and the end of its part.
  uint end;
};

uint TeamSize(uint part_size) { return part_size > 256 ? kThreads : kSmallTeam; }

// The team that takes a part from `first_part` on. If none is left for it, it has no columns.
Team TeamAt(uint first_part, uint parts, uint part_size, uint size) {
  const uint part = first_part + THREAD / size;
  return Team(size, part * part_size + THREAD % size, part < parts ? (part + 1) * part_size : 0);
}

#define FOR_PARTS(part, parts, size) for (uint part = 0; part < parts; part += kThreads / size)
#define FOR_TEAM(at, team) for (uint at = team.first; at < team.end; at += team.size)
#define FOR_TEAM_FOURS(at, team) for (uint at = team.first; at < team.end; at += 4 * team.size)

// The sum, or the maximum, over a team.
float Reduce(float value, uint team_size, bool is_maximum) {
  for (uint stride = 1; stride < team_size; stride *= kSmallTeam) {
    const uint extent = min(team_size, stride * kSmallTeam), first = THREAD / extent * extent;
    exchanged[THREAD] = value;
    barrier();
    value = exchanged[first];
    for (uint at = first + stride; at < first + extent; at += stride)
      value = is_maximum ? max(value, exchanged[at]) : value + exchanged[at];
    barrier();
  }
  return value;
}

void Norm(NormOp op, uint row) {
  Floats source = Row(op.source, row), result = Row(op.result, row);
  const uint parts = op.result.width / op.size, size = TeamSize(op.size);
  FOR_PARTS(part, parts, size) {
    const Team team = TeamAt(part, parts, op.size, size);
    float mean = 0, squares = 0;
    if (op.centered != 0) {
      FOR_TEAM_FOURS(at, team) mean += dot(LoadFour(source, at, size, team.end), vec4(1));
      mean = Reduce(mean, size, false) / float(op.size);
    }
    FOR_TEAM_FOURS(at, team) {
      const bvec4 is_inside = lessThan(at + uvec4(0, 1, 2, 3) * size, uvec4(team.end));
      const vec4 x = mix(vec4(0), LoadFour(source, at, size, team.end) - mean, is_inside);
      squares += dot(x, x);
    }
    squares = Reduce(squares, size, false);
    // An overflow must show as NaN, not as a row of zeros.
    const float inverse = MagnitudeBits(squares) >= kInfinityBits
                              ? uintBitsToFloat(kNanBits)
                              : inversesqrt(squares / float(op.size) + op.epsilon);
    FOR_TEAM_FOURS(at, team) {
      const uint element = at + op.size - team.end;
      vec4 y = (LoadFour(source, at, size, team.end) - mean) * inverse *
               LoadFour(Floats(op.weight), element, size, op.size);
      if (!IsNull(op.bias)) y += LoadFour(Floats(op.bias), element, size, op.size);
      StoreFour(result, at, size, team.end, y);
    }
  }
}

// Also serves a plain sum.
void Softmax(GroupedOp op, uint row) {
  Floats source = Row(op.source, row), result = Row(op.result, row);
  const uint group_size = op.source.width / op.groups, size = TeamSize(group_size);
  FOR_PARTS(group, op.groups, size) {
    const Team team = TeamAt(group, op.groups, group_size, size);
    float highest = uintBitsToFloat(0xFF7FFFFF), sum = 0;
    FOR_TEAM(at, team) highest = max(highest, source.at[at]);
    highest = Reduce(highest, size, true);
    FOR_TEAM(at, team) sum += op.kind == kSum ? source.at[at] : exp(source.at[at] - highest);
    sum = Reduce(sum, size, false);
    if (op.kind == kSoftmax) {
      FOR_TEAM(at, team) result.at[at] = exp(source.at[at] - highest) / sum;
    } else if (team.end != 0 && THREAD % size == 0) {
      result.at[team.first / group_size] = sum;
    }
  }
}

// Integers in the order of the floats, with a place for NaNs too.
int OrderOf(float x) { return floatBitsToInt(x) < 0 ? -int(MagnitudeBits(x)) : floatBitsToInt(x); }

// Each value counts those that come before it.
void TopK(GroupedOp op, uint row) {
  Floats source = Row(op.source, row), result = Row(op.result, row);
  const uint size = op.source.width / op.groups, k = op.result.width / op.groups;
  for (uint at = THREAD; at < op.source.width; at += kThreads) {
    const uint first = at / size * size;
    const int own = OrderOf(source.at[at]);
    uint rank = 0;
    for (uint other = first; other < first + size && rank < k; ++other) {
      const int order = OrderOf(source.at[other]);
      if (order > own || (order == own && other < at)) ++rank;
    }
    if (rank < k) result.at[at / size * k + rank] = float(at - first);
  }
}

void TakeOrMark(GroupedOp op, uint row) {
  Floats source = Row(op.source, row), second = Row(op.second, row), result = Row(op.result, row);
  const uint size = op.source.width / op.groups, result_size = op.result.width / op.groups;
  for (uint at = THREAD; at < op.result.width; at += kThreads) {
    const uint first = at / result_size * size;
    float value = 0;
    if (op.kind == kTake) {
      const float index = floor(second.at[at]);
      value = IsIndex(index, size) ? source.at[first + uint(index)] : uintBitsToFloat(kNanBits);
    }
    for (uint mark = first; op.kind != kTake && mark < first + size; ++mark) {
      const float index = floor(source.at[mark]);
      if (IsIndex(index, result_size) && uint(index) == at % result_size)
        value = IsNull(op.second.first) ? 1 : second.at[mark];
    }
    result.at[at] = value;
  }
}

// Before it is rotated and scaled.
float LevelOf(Matrix matrix, uint row, uint column) {
  const uint bits = BitsOf(matrix.format), word = LineAt(matrix, row / 4, column).at[0][row % 4];
  if (bits == 32) return uintBitsToFloat(word);
  uint code = word >> column % 4 * 8 + (bits == 4 ? column & 4 : 0) & (1 << bits) - 1;
  if (bits == 4 && IsRotated(matrix.format)) code = BiasedLevel(code);
  const float level = float(int(code) - ZerosOf(matrix, row / 4, GroupOf(matrix, column))[row % 4]);
  return matrix.residuals != 0 ? level + ResidualOf(matrix, row, column) : level;
}

void Embed(EmbedOp op, uint row) {
  Floats result = Row(op.result, row);
  const int token = InfoOf(row).token;
  if (token < 0) {
    for (uint at = THREAD; at < op.result.width; at += kThreads) result.at[at] = Row(op.given, row).at[at];
    return;
  }
  uint range = 0;
  while (IdRanges(op.ranges).at[range].end <= token) ++range;
  const uint index = uint(IdRanges(op.ranges).at[range].offset + IdRanges(op.ranges).at[range].step * token);
  const Matrix matrix = Matrices(op.matrix).at[0];
  const bool rotated = IsRotated(matrix.format);
  const uint end = rotated ? matrix.padded : matrix.columns;
  for (uint start = 0; start < end; start += kThreads) {
    const uint at = start + THREAD;
    float level = at < end ? LevelOf(matrix, index, at) : 0;
    for (uint distance = 1; rotated && distance < kThreads; distance *= 2) {
      exchanged[THREAD] = level;
      barrier();
      if (distance < RotatedGroupSize(matrix, at))
        level = exchanged[THREAD ^ distance] + ((THREAD & distance) != 0 ? -level : level);
      barrier();
    }
    if (at >= matrix.columns) continue;
    const float factor = rotated ? Constants(matrix.codes).at[matrix.factors / 4 + at] : 1;
    const float scale = ScalesOf(matrix, index / 4, GroupOf(matrix, at))[index % 4];
    result.at[at] = level * scale * factor * matrix.factor;
  }
}

// Neighbouring positions share words, and other workgroups store them.
void StoreElement(Address first, uint type, uint index, uint element) {
  const uint bits = ElementBits(type), word = index * bits / 32, shift = index * bits % 32;
  if (bits == 32) {
    Words(first).at[word] = element;
    return;
  }
  const uint mask = (1 << bits) - 1;
  atomicAnd(Words(first).at[word], ~(mask << shift));
  atomicOr(Words(first).at[word], (element & mask) << shift);
}

// Values are always stored finite, since hidden positions are multiplied by zero. A position that
// does not fit gets a NaN key instead, which fails the queries that see it.
void StoreKv(StoreKvOp op, uint row) {
  const KvLayer layer = op.layer;
  const RowInfo info = InfoOf(row);
  const uint slot = info.position % kPageTokens;
  const float steps = layer.type == kQ8Pages ? 127 : 32767;
  FOR_PARTS(first_head, layer.heads, kSmallTeam) {
    const uint head = min(first_head + THREAD / kSmallTeam, layer.heads - 1);
    const Address slab = SlabOf(layer, info.sequence, info.position, head);
    bool fits = true;
    for (uint is_key = 0; is_key < 2; ++is_key) {
      const uint size = is_key != 0 ? layer.head_size : layer.value_size;
      Floats source = is_key != 0 ? Row(op.keys, row) : Row(op.values, row);
      const Team team = TeamAt(first_head, layer.heads, size, kSmallTeam);
      uint bits = 0;
      FOR_TEAM(at, team) bits = max(bits, MagnitudeBits(source.at[at]));
      const float largest = Reduce(bits >= kInfinityBits ? 3e38 : uintBitsToFloat(bits), kSmallTeam, true);
      fits = fits && largest <= (layer.type == kF16Pages ? 65504 : 1e38);
      const float inverse = largest > 1e-30 ? steps / largest : 0;
      const bool is_nan = !fits && is_key != 0;
      FOR_TEAM(at, team) {
        const uint element = at - head * size;
        const float x = fits ? source.at[at] : 0;
        const uint stored = layer.type == kF32Pages   ? (is_nan ? kNanBits : floatBitsToUint(x))
                            : layer.type == kF16Pages ? (is_nan ? 0x7E00 : packHalf2x16(vec2(x, 0)))
                                                      : uint(int(clamp(roundEven(x * inverse), -steps, steps)));
        StoreElement(Plus(slab, is_key != 0 ? 0 : layer.values), layer.type,
                     is_key != 0 ? KeyIndex(layer.type, slot, element)
                                 : ValueIndex(layer.type, layer.padded_size, slot, element),
                     stored);
      }
      if (HasScales(layer.type) && team.end != 0 && THREAD % kSmallTeam == 0) {
        Words(slab).at[layer.scales / 4 + (1 - is_key) * kPageTokens + slot] =
            is_nan ? kNanBits : floatBitsToUint(fits ? largest / steps : 0);
      }
    }
  }
}

void main() {
  const uint row = GROUP_X, start = gl_WorkGroupID.y * task.chunk;
  if (row >= RowCount() * task.per_row) return;
  const Columns columns = Columns(start + THREAD, start + task.chunk);
  for (uint index = 0; index < task.count; ++index) {
    const RowOp op = RowOps(task.ops).at[index];
    if (op.kind == kCopyOp) Copy(CopyOps(op.parameters).at[0], row, columns);
    if (op.kind == kPickOp) Pick(PickOps(op.parameters).at[0], row, columns);
    if (op.kind == kBinaryOp) Binary(BinaryOps(op.parameters).at[0], row, columns);
    if (op.kind == kActivateOp) Activate(ActivateOps(op.parameters).at[0], row, columns);
    if (op.kind == kRotaryOp) Rotary(RotaryOps(op.parameters).at[0], row, columns);
    if (op.kind == kFoldOp) Fold(FoldOps(op.parameters).at[0], row, columns);
    if (op.kind == kMixOp) Mix(MixOps(op.parameters).at[0], row, columns);
    if (op.kind == kNormOp) Norm(NormOps(op.parameters).at[0], row);
    if (op.kind == kEmbedOp) Embed(EmbedOps(op.parameters).at[0], row);
    if (op.kind == kStoreKvOp) StoreKv(StoreKvOps(op.parameters).at[0], row);
    if (op.kind == kGroupedOp) {
      const GroupedOp grouped = GroupedOps(op.parameters).at[0];
      if (grouped.kind == kSoftmax || grouped.kind == kSum) {
        Softmax(grouped, row);
      } else if (grouped.kind == kTopK) {
        TopK(grouped, row);
      } else {
        TakeOrMark(grouped, row);
      }
    }
    SyncMemory();
  }
}
