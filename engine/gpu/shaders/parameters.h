// What the host tells the shaders. This file is both C++ and GLSL, so the two cannot disagree.
//
// Shaders bind no buffers. They reach all memory through addresses, so no limit on a binding's size
// applies, and a recorded step can read another sequence's pages each time.
#ifndef HEARTH_ENGINE_GPU_SHADERS_PARAMETERS_H_
#define HEARTH_ENGINE_GPU_SHADERS_PARAMETERS_H_

#ifdef __cplusplus
#include <cstdint>
namespace hearth::gpu {
using uint = uint32_t;
using Address = uint64_t;  // 0 for none.
#else
#define Address uvec2
#endif

// A row of floats for each token.
struct DeviceRows {
  Address first;
  uint stride;  // In floats.
  uint width;
};

// ---- A step. The host writes these anew for each.

struct RowInfo {
  int token;  // Negative if the host gives the token's embedding.
  uint position;
  uint sequence;
};

const uint kOwnPages = 0, kWindowPages = 1, kCrossPages = 2;

struct SequenceInfo {
  Address pages[3];  // For each kind, the address of each page.
  Address state;
  Address adapter;  // An UpdateList for each value of the graph.
  uint first_row;
  uint count;
  uint drafts;  // The last rows, which must leave the state unchanged.
  uint cross_length;
  uint has_long_prompt;
  uint candidates;  // As in StepEntry.
};

struct StepInfo {
  Address rows;       // RowInfo
  Address sampled;    // For each sampled row, its index among all rows.
  Address sequences;  // SequenceInfo
  uint counts[2];     // Of all rows, and of the sampled ones.
  uint sequence_count;
};

// The start of every shader's push constants. Its task follows.
struct Launch {
  Address step;
  uint first_group;  // A long dispatch is cut along x.
  uint sampled;      // 1 if it works on the sampled rows.
};

// ---- Products

// A matrix's format is its bits, plus its block's columns times 256, plus these flags.
const uint kRotatedFormat = 1 << 16, kFloatMathFormat = 1 << 17;

// engine/kernels/panel_layout.h has the layout. The planes' offsets are in bytes, or 0 for none.
struct Matrix {
  Address codes;
  Address bias;
  uint format;
  uint rows, columns;
  uint padded;  // The columns, in whole blocks.
  uint group, groups;
  uint scales, zeros, factors, residuals;
  float factor;
};

// One of the matrices that multiply the same input. Each row of the input is first rounded into
// `rounded`, which holds its values, then a scale and a sum for each block, and then, for a matrix
// with residuals, the unrounded values.
struct ProductPart {
  DeviceRows result;
  DeviceRows rounded;
  uint value;  // Its id among the graph's values.
};

const uint kRoundColumns = 256;  // Of a workgroup.
const uint kTileRows = 32, kTileOutputs = 64;

// Some members that go through the same expert. A member is one choice of one row.
struct ExpertTile {
  uint expert;
  uint count;
  uint members[kTileRows];
};

struct ProductTask {
  DeviceRows source;
  DeviceRows choices;  // With experts, each member is a row of the results.
  Address parts;       // ProductPart
  Address matrices;    // Matrix, for each expert and part.
  Address tiles;       // ExpertTile
  Address producer;    // A RowOp that must first compute `source`.
  uint part_count;
  uint experts;
  uint source_has_members;
};

struct RouteTask {
  DeviceRows choices;
  Address tiles;
  Address scratch;  // A word for each member, two for each expert, and one more.
  uint experts;
  uint tile_rows;
  uint tile_count;
};

const uint kRefinePiles = 1040, kRefinedPiles = 256;

struct RefineTask {
  Address part;
  Address matrix;
  DeviceRows maxima;  // Of each pile, and then the threshold.
};

const uint kUpdateOutputs = 1024;  // Of a workgroup.
const uint kMostRank = 512;

struct Update {
  Address down, up;  // Float panels.
  uint rank;
  uint first_output, outputs;
};

struct UpdateList {
  Address updates;
  uint count;
};

// ---- Operators that mix tokens

const uint kF16Pages = 0, kF32Pages = 1, kQ8Pages = 2, kQ16Pages = 3;

// One layer in a KV page, as engine/kernels/kv_layout.h lays it out. Offsets are in bytes.
struct KvLayer {
  uint kind;  // Which of a sequence's pages.
  uint type;
  uint heads, head_size, value_size, padded_size;
  uint first_slab, slab_bytes, values, scales;
};

// Attention takes the positions in spans, and deals the spans to `splits` workgroups. Each leaves a
// partial result: the highest score, the sum of the weights, and the weighted sum of the values.
const uint kSpanPositions = 64;

struct AttentionTask {
  DeviceRows queries;
  Address partials;  // [row][head][split]
  Address slopes, biases;
  KvLayer layer;
  uint group, splits, window, distances;
  float scale, softcap;
};

const uint kConvColumns = 64;  // Of a workgroup.

struct ConvTask {
  DeviceRows source, result;  // Without a result, it only updates the state.
  Address weights, bias;
  uint dilation;
  uint state_offset;
};

struct Recurrence {
  DeviceRows query, key, value, decay, beta, result;  // Likewise.
  uint query_heads, key_heads, value_heads, value_size;
  uint state_offset;
  float scale;
};

struct RecurrenceTask {
  Address recurrence;
};

// ---- Logits

// Logit i is in pile i % kSelectPiles. The piles' maxima give a threshold that the candidates
// reach, and few others. A row comes back whole if it has too many candidates, or too many that
// reach it.
const uint kSelectPiles = 4096, kMostCandidates = 128, kMostChosen = 512;

struct SelectTask {
  DeviceRows logits, maxima;
  DeviceRows chosen;  // A count, and that many pairs of a token and its logit, in any order.
  DeviceRows whole;   // Written instead, if the count is above kMostChosen.
};

// ---- Operators on each row alone. One dispatch runs a list of them.

// Those before kNormOp are elementwise.
const uint kCopyOp = 0, kBinaryOp = 1, kActivateOp = 2, kRotaryOp = 3, kFoldOp = 4, kMixOp = 5;
const uint kPickOp = 6, kNormOp = 7, kGroupedOp = 8, kEmbedOp = 9, kStoreKvOp = 10;

struct RowOp {
  Address parameters;
  uint kind;
};

struct RowsTask {
  Address ops;
  uint count;
  uint chunk;    // The columns of a workgroup.
  uint per_row;  // More than 1 if the operands have a row for each member.
};

struct PositionTable {
  uint rows, short_rows;
};

const uint kSameRow = 0, kRowAmongAll = 1, kRowOfPosition = 2;

// Reads runs of `run` columns that are `run_stride` apart.
struct CopyOp {
  DeviceRows source, result;
  uint source_row;
  PositionTable table;
  uint run, run_stride;
  float scale;
};

struct PickedColumn {
  uint column;
  float sign;
};

struct PickOp {
  DeviceRows source, result;
  Address columns;
};

// Here and below, the enumerations' last value has no name.
const uint kAdd = 0, kSub = 1, kMul = 2, kDiv = 3, kMax = 4, kMin = 5, kLess = 6, kEqual = 7;

struct BinaryOp {
  DeviceRows left, right, result;
  uint kind, spread;
};

const uint kSilu = 0, kGelu = 1, kGeluTanh = 2, kRelu = 3, kSigmoid = 4, kTanh = 5, kExp = 6;
const uint kSoftplus = 7, kAbs = 8, kSqrt = 9, kReciprocal = 10;

// The last three are as in ExpertFunction, and count only with a factor.
struct ActivateOp {
  DeviceRows source, factor, result;
  uint function;
  float alpha, beta, limit;
};

struct RotaryOp {
  DeviceRows source, result;
  Address cosines, sines;
  PositionTable table;
  uint pairs, head_size, interleaved;
};

// Joins an attention's partial results.
struct FoldOp {
  DeviceRows result;
  Address partials, sinks;
  uint kind, value_size, splits;
};

// Sums the results of a row's experts, times their shares.
struct MixOp {
  DeviceRows members, shares, choices, result;
  uint experts;
};

struct NormOp {
  DeviceRows source, result;
  Address weight, bias;
  uint size, centered;
  float epsilon;
};

const uint kSoftmax = 0, kSum = 1, kTopK = 2, kTake = 3;

struct GroupedOp {
  DeviceRows source, second, result;
  uint kind, groups;
};

struct IdRange {
  int end, offset, step;
};

struct EmbedOp {
  DeviceRows given, result;
  Address matrix, ranges;
};

struct StoreKvOp {
  DeviceRows keys, values;
  KvLayer layer;
};

#ifdef __cplusplus
}  // namespace hearth::gpu
#endif

#endif  // HEARTH_ENGINE_GPU_SHADERS_PARAMETERS_H_
