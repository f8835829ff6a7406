// The operators of a fused graph, with their operands checked. A back end lowers each of these,
// and need check nothing again. docs/package-format.md says what they compute.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "engine/fused/plan/page_layout.h"
#include "engine/fused/plan/rows.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/linear_attention.h"
#include "engine/kernels/weights.h"
#include "engine/matmul/expert_bank.h"

namespace hearth::plan {

// A constant matrix of floats, in row-major order.
struct Table {
  int rows;
  int columns;
  const float* plain;
};

// ---- With weights in panels

struct Embed {
  // The ids below `end` that no earlier range has take the row `offset + step * id`.
  struct IdRange {
    int64_t end, offset, step;
  };

  // Writes a token's row, after verifying the part that it is in.
  void ReadRow(int64_t id, float* row) const;

  Rows out;
  // A large table comes in parts of equally many rows, so that only the parts in use are verified,
  // and so read from the disk.
  std::vector<Weights> parts;
  std::vector<IdRange> ranges;
};

// Products of one input with one or more matrices, such as Q, K and V.
struct Linear {
  struct Part {
    Weights matrix;
    Rows out;
    int value;  // The id of `out` among the graph's values, by which adapters name it.
  };

  Rows input;
  std::vector<Part> parts;
};

// A product with residuals refines only its largest outputs. They are dealt into piles like cards,
// so that frequent tokens, whose ids are close, fall into different ones. The piles' maxima then
// give a threshold without sorting the vocabulary. Not a power of two, or a pile would lie in one
// cache set.
inline constexpr int kPiles = 1040;
// A little over this many values are refined. On a 135M model, twice as many lower the KL
// divergence by 3% and decode speed by more.
inline constexpr int kRefinedPiles = 256;

struct Experts {
  ExpertBank bank;
  Rows x, shares, choices, out;
};

// ---- On each row alone

// A row that is wider than the weight is normalized in parts: a head at a time.
struct Norm {
  Rows input, out;
  Normalization norm;
};

// The last `short_rows` of a table of positions stand for its first ones, unless the sequence has
// a long prompt (see SequenceLayout::short_context).
struct PositionTable {
  int rows;
  int short_rows;
};

// Tables narrower than half a head rotate only its first dimensions.
struct Rotary {
  Rows input, out;
  Table cos, sin;
  PositionTable positions;
  int head_size;
  bool interleaved;
};

struct PositionRows {
  Rows out;
  Table table;
  PositionTable positions;
};

struct Activate {
  Rows input, out;
  Activation function;
  std::optional<Rows> factor;
};

// The second operand is rows or a constant. If it is narrower, it repeats along each row. With
// `spread`, each element of its rows first stands for that many in a row, as one does for a head.
struct Binary {
  // Max and Min pass a NaN on. Rows hold true and false as 1 and 0.
  enum class Kind { kAdd, kSub, kMul, kDiv, kMax, kMin, kLess, kEqual, kKeep };

  Kind kind;
  Rows left, out;
  std::optional<Rows> right;
  std::span<const float> constant;
  int spread = 1;
};

// Works on each of `groups` equal parts of a row. Routers are made of these. Rows hold indices as
// floats, counted from the start of their group.
struct Grouped {
  enum class Kind { kSoftmax, kSum, kTopK, kTake, kMark };

  Kind kind;
  Rows x, out;
  std::optional<Rows> second;
  int groups;
};

// Joins runs of columns.
struct Pick {
  struct Run {
    Rows input;
    int first, count;
    float sign;
  };

  Rows out;
  std::vector<Run> runs;
};

struct SampledRows {
  Rows input, out;
};

// ---- Across a sequence's tokens

// Attention with grouped queries. It is either causal over each sequence's own pages, with an
// optional sliding window, or unmasked over its cross-attention KV.
struct Attention {
  Rows query, key, value, out;
  bool cross = false;      // It has no key and value of its own.
  size_t cross_index = 0;  // Among the cross-attentions.
  int kv_heads = 0;
  int group = 0;  // Query heads for each KV head.
  int head_size = 0;
  int value_size = 0;
  int window = 0;  // The sliding window, counting the query's own position; 0 for none.
  float scale = 0;
  float softcap = 0;
  std::span<const float> sinks;   // If any: for each head, a score whose weight goes to no value.
  std::span<const float> slopes;  // If any: for each head, ALiBi's.
  std::span<const float> biases;  // If any: for each head, a score's gain by its key's distance.
  int distances = 0;
  PageLayout::Layer layer{};
  BlockKind page_kind = BlockKind::kPage;
  bool stores = false;  // Otherwise an earlier attention, or the encoder, has stored its layer.
};

// A depthwise convolution over each token and the tokens before it. Its state is the input rows of
// the latest tokens, the oldest first.
struct CausalConv {
  int history() const { return (weights.rows - 1) * dilation; }

  Rows input, out;
  Table weights;  // A row for each tap, the oldest first.
  std::span<const float> bias;
  int dilation = 1;
  size_t state_offset = 0;  // In floats, as is the next.
  size_t draft_offset = 0;
};

// Linear attention: gated delta nets, Mamba-2 and their relatives.
struct Recurrence {
  // The inputs that change the state, in the order of the node's inputs after the query.
  enum Updating { kKey, kValue, kDecay, kBeta, kUpdating };

  LinearAttention attention{};
  Rows query, out;
  std::array<std::optional<Rows>, kUpdating> updating;
  std::array<size_t, kUpdating> draft_offsets{};
  size_t state_offset = 0;
};

using Operation = std::variant<Activate, Attention, Binary, CausalConv, Embed, Experts, Grouped,
                               Linear, Norm, Pick, PositionRows, Recurrence, Rotary, SampledRows>;

}  // namespace hearth::plan
