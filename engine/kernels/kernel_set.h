// The inner loops, one table for each instruction set.
//
//   HEARTH_ASSIGN(const KernelSet* kernels, FindKernelSet(""));   // The best that this CPU runs.
//   const ProductKernels product = kernels->product(matrix.layout.format);
//
// Kernels are single-threaded and allocate nothing. Within one set, a row's result has the same
// bits whichever other rows it is computed with.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "engine/base/result.h"
#include "engine/kernels/conv1d_tile.h"
#include "engine/kernels/kv_layout.h"
#include "engine/kernels/network_kernels.h"
#include "engine/kernels/panel_layout.h"

namespace hearth {

// Products of activations and a quantized matrix. `quantize` first rounds the activations to 8 bits
// (with `float_activations`, copies them) into a buffer of `rows * row_bytes` bytes, in the kernel
// set's own format. That serves any matrix of the same format and columns, unless it is rotated.
struct ProductKernels {
  size_t (*row_bytes)(const PanelLayout& layout);
  // Rounds row `row` of `rows`.
  void (*quantize)(const QuantizedMatrix& matrix, const float* input, int row, int rows,
                   std::byte* activations);
  // Writes out[row * stride + n] for each row n of the pairs of panels from `first` up to `end`.
  void (*multiply)(const QuantizedMatrix& matrix, int first, int end, const std::byte* activations,
                   int rows, float* out, size_t stride);
};

inline constexpr int kFloatTileRows = 96;
inline constexpr int kFloatTileOutputs = 4 * kPanelRows;

// A product of some rows with a few float panels. A row's columns need not be contiguous, so
// convolutions use it too.
struct FloatTile {
  const float* panels;
  int outputs;
  int depth;
  const float* const* rows;
  int row_count;
  // The offset of each column in a row. Null if the columns are contiguous.
  const int64_t* offsets;
  const float* bias;  // May be null.
  float* out;
  size_t row_stride;  // Either this or `output_stride` is 1.
  size_t output_stride;
};

// Far above any real model's sizes. They bound the scratch memory that a package can ask for.
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 1024;

// Attention is split into spans at multiples of this many positions, wherever a step starts or
// ends.
inline constexpr int kSpanTokens = 256;
inline constexpr int kSpanPages = kSpanTokens / kPageTokens;
inline constexpr int kTileQueries = 6;

// One query's attention over some positions, before the division by `sum`.
struct PartialAttention {
  float maximum;  // Of the scores.
  float sum;      // Of exp(score - maximum).
};

// A few queries that share a KV head, against one span.
struct AttentionTile {
  SlabLayout layout;
  std::array<const std::byte*, kSpanPages> slabs;
  float scale;
  float softcap;  // 0 for none.
  int count;
  struct Query {
    const float* values;
    int begin, end;  // The positions of the span that the query sees: at least one.
    float* out;      // `layout.padded_size()` floats.
    PartialAttention* partial;
    // ALiBi: a score loses `slope` for each position that its key is before `position`, which is
    // the query's own, counted from the start of the span.
    float slope = 0;
    int position = 0;
    // If not null, a score gains the entry for its key's distance, or else the last entry.
    const float* biases = nullptr;
    int last_bias = 0;
    // If not null, a score gains the entry for its key's position in the span.
    const float* mask = nullptr;
    // If not null, room for kValuePadding floats, the first of them negative, and then for the
    // padded query. A kernel that rounds the query keeps it there for the query's later spans.
    float* kept = nullptr;
  };
  std::array<Query, kTileQueries> queries;
};

// For one KvType.
struct AttentionKernels {
  void (*store_kv)(const SlabLayout& layout, const float* key, const float* value, int slot,
                   std::byte* slab);
  void (*attend)(const AttentionTile& tile);
};

// A function of one element. Those before kSqrt are defined for every number.
enum class Activation {
  kSilu,
  kGelu,
  kGeluTanh,
  kRelu,
  kSigmoid,
  kTanh,
  kExp,
  kSoftplus,
  kAbs,
  kSqrt,
  kReciprocal,
  kLog,
};

struct Normalization {
  const float* weight;
  const float* bias;  // May be null.
  int size;
  float epsilon;
  bool centered;  // True for a layer norm, false for an RMS norm.
};

// Of a causal convolution. Real models have 3 or 4 taps, and a dilation of 1.
inline constexpr int kMostTaps = 64;
inline constexpr int kMostDilation = 64;

// A row of floats for each token.
struct TokenFloats {
  const float* data = nullptr;
  size_t stride = 0;
};

// The columns of a linear attention's state do not affect each other. They are kept in blocks of
// this many, each of which stays in the L1 cache while it takes a step's tokens.
inline constexpr int kRecurrenceColumns = 32;

// Linear attention of consecutive tokens, over one block of one head's state. For each token:
//
//   state *= decay
//   state += key (outer product) update      update = value, or beta * (value - key * state)
//   out = scale * query * state
struct RecurrenceTile {
  float* state;  // [key_size][kRecurrenceColumns]
  int key_size;
  int columns;  // Of the values and of `out`: from 1 to kRecurrenceColumns.
  int tokens;
  TokenFloats query, key, value;
  TokenFloats decay;  // Null for none. One factor, or with `decays_by_key` one for each row.
  TokenFloats beta;   // Null unless the update follows the delta rule.
  bool decays_by_key;
  float scale;
  float* out;  // May be null.
  size_t out_stride;
};

struct KernelSet {
  std::string_view name;
  ProductKernels (*product)(const QuantizedFormat& format);
  void (*multiply_floats)(const FloatTile& tile);
  void (*conv1d)(const Conv1dTile& tile);
  std::array<AttentionKernels, kKvTypes> attention;
  void (*normalize)(const Normalization& norm, const float* input, float* out);
  // out = activation(input), times `factor` unless that is null.
  void (*activate)(Activation activation, const float* input, const float* factor, int count,
                   float* out);
  void (*softmax)(const float* input, int count, float* out);

  // out = bias + the sum of rows[j] * weights[j], for `count` channels. The weights are
  // [rows.size()][count], and `bias` may be null.
  void (*convolve)(std::span<const float* const> rows, const float* weights, const float* bias,
                   int count, float* out);
  void (*recur)(const RecurrenceTile& tile);
  // Whether attention is faster over q16 pages than over floats or halves.
  bool prefers_integer_kv;
  NetworkKernels networks;

  void StoreKv(const SlabLayout& layout, const float* key, const float* value, int slot,
               std::byte* slab) const {
    attention[static_cast<int>(layout.type)].store_kv(layout, key, value, slot, slab);
  }
  void Attend(const AttentionTile& tile) const {
    attention[static_cast<int>(tile.layout.type)].attend(tile);
  }
};

// The sets that this CPU supports, best first. The last is "portable".
std::span<const KernelSet> SupportedKernelSets();

// An empty name selects the best set.
Result<const KernelSet*> FindKernelSet(std::string_view name);

// `name` is as in the `function` attribute of a package's nodes.
Result<Activation> ParseActivation(std::string_view name);

}  // namespace hearth
