// Attention and rotary embeddings that are one node, and the product that starts any other.
#include <algorithm>
#include <cmath>

#include "converter/lift/elementwise.h"
#include "converter/lift/heads.h"
#include "converter/lift/sliding_windows.h"
#include "engine/generic/ops/attention.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// Queries, keys and values, as [1, head, position, size].
using Heads = std::array<View, 3>;

// A product of two small matrices of the same token, as a sum of scaled vectors. The longer axis
// goes last, where the fused operators work on consecutive elements.
Status MultiplyWithinTokens(Tracer& tracer, const View& a, const View& b) {
  constexpr int64_t kMostTerms = 16;
  const Shape& shape = tracer.OutputShape();
  HEARTH_REQUIRE(a.labels.dim(-1) <= kMostTerms, "it multiplies large matrices of one token");
  View scales = a, vectors = b;
  HEARTH_ASSIGN(scales.labels, AsHeads(tracer, a.labels, shape));
  HEARTH_ASSIGN(vectors.labels, AsHeads(tracer, b.labels, shape));
  const bool transposed = scales.labels.dim(1) > vectors.labels.dim(2);
  if (transposed) {
    std::swap(scales, vectors);
    HEARTH_ASSIGN(scales.labels, SwapAxes(tracer.call(), scales.labels, 1, 2));
    HEARTH_ASSIGN(vectors.labels, SwapAxes(tracer.call(), vectors.labels, 1, 2));
  }
  const Shape each = {scales.labels.dim(0), scales.labels.dim(1), vectors.labels.dim(2)};
  View sum;
  for (int64_t index = 0; index < a.labels.dim(-1); ++index) {
    View term = vectors, scale = scales;
    HEARTH_ASSIGN(term.labels, Narrow(tracer.call(), vectors.labels, 1, index, 1));
    HEARTH_ASSIGN(term.labels, Expand(tracer.call(), term.labels, each));
    HEARTH_ASSIGN(scale.labels, Narrow(tracer.call(), scales.labels, 2, index, 1));
    HEARTH_ASSIGN(term, CombineViews(tracer, op::kMul, term, scale));
    HEARTH_ASSIGN(sum, index == 0 ? term : CombineViews(tracer, op::kAdd, sum, term));
  }
  HEARTH_ASSIGN(sum.labels, transposed ? SwapAxes(tracer.call(), sum.labels, 1, 2) : sum.labels);
  return tracer.Give(View{sum.labels.WithShape(shape)});
}

Status StartScores(Tracer& tracer) {
  HEARTH_REQUIRE(tracer.IsData(0) && tracer.IsData(1), "its weights are not a constant matrix");
  HEARTH_ASSIGN(const View q, tracer.ViewAt(0));
  HEARTH_ASSIGN(const View k, tracer.ViewAt(1));
  // In attention, each matrix of keys has several tokens.
  if (k.labels.rank() > 2 && k.labels.size() > 0 && q.labels.rank() > 2 &&
      TokensOfStretches(k, Extent(k.labels.shape(), k.labels.rank() - 2))) {
    return MultiplyWithinTokens(tracer, q, k);
  }
  Scores scores{.scale = q.factor * k.factor};
  HEARTH_ASSIGN(scores.queries, AsHeads(tracer, q.labels, tracer.OutputShape()));
  HEARTH_ASSIGN(const Tensor transposed, AsHeads(tracer, k.labels, tracer.OutputShape()));
  HEARTH_ASSIGN(scores.keys, SwapAxes(tracer.call(), transposed, 1, 2));
  return tracer.Give(std::move(scores));
}

Result<View> HeadsAt(const Tracer& tracer, size_t input, int64_t heads) {
  HEARTH_ASSIGN(View x, tracer.ViewAt(input));
  HEARTH_ASSIGN(x.labels, SplitHeads(tracer.call(), x.labels, heads));
  return x;
}

Result<Heads> AllHeads(const Tracer& tracer, int64_t heads, int64_t kv_heads) {
  const std::array counts = {heads, kv_heads, kv_heads};
  Heads all;
  for (int64_t part = 0, first = 0; part < 3; first += counts[part++]) {
    const bool packed = !tracer.Has(1);
    HEARTH_ASSIGN(all[part],
                  HeadsAt(tracer, packed ? 0 : part, packed ? heads + 2 * kv_heads : counts[part]));
    if (!packed) continue;
    HEARTH_ASSIGN(all[part].labels,
                  Narrow(tracer.call(), all[part].labels, 1, first, counts[part]));
  }
  return all;
}

Status GiveHeads(Tracer& tracer, View heads) {
  if (tracer.OutputShape().size() == 3) {
    HEARTH_ASSIGN(heads.labels, JoinHeads(tracer.call(), heads.labels));
  }
  return tracer.Give(std::move(heads));
}

Status RefuseInputs(const Tracer& tracer, std::initializer_list<size_t> inputs) {
  for (const size_t input : inputs)
    HEARTH_REQUIRE(!tracer.Has(input), "the fused path lacks its input {}", input);
  return {};
}

// Gives the node's outputs 1 and 2, its past and the step's keys and values, to any later layer
// that shares them.
Status GivePresents(Tracer& tracer, const Heads& heads, size_t past) {
  for (const size_t part : {1, 2}) {
    const ValueId present = tracer.node().Output(part);
    const auto reads_it = [&](const Node& other) {
      return std::ranges::count(other.inputs, present) > 0;
    };
    if (present == kNone || std::ranges::none_of(tracer.prober().graph().nodes, reads_it)) continue;
    HEARTH_ASSIGN(const View fresh, Settled(tracer, heads[part]));
    Shape shape = fresh.labels.shape();
    shape[2] = tracer.step().past;
    const View earlier = ViewAlong(tracer.node().Input(past + part - 1), shape, 2);
    HEARTH_ASSIGN(Tensor all,
                  Concatenate(tracer.call(), std::array{earlier.labels, fresh.labels}, 2));
    HEARTH_TRY(tracer.Give(View{std::move(all)}, part));
  }
  return {};
}

// `past` is the input with the past keys; the values' follows it. With `shares`, that past is
// another layer's present, and `heads` has it.
Status GiveAttended(Tracer& tracer, const Heads& heads, size_t past, Visibility visibility,
                    ValueId sinks = kNone, bool shares = false) {
  const Node& node = tracer.node();
  const bool keeps_past = tracer.Has(past) && !shares;
  for (const size_t input : {past, past + 1}) {
    HEARTH_REQUIRE(
        !keeps_past || (tracer.Has(input) && tracer.graph().values[node.inputs[input]].is_input),
        "its past keys and values are not inputs of the graph");
  }
  if (keeps_past) HEARTH_TRY(GivePresents(tracer, heads, past));
  for (const Mask& mask : visibility.masks)
    HEARTH_REQUIRE(!tracer.prober().IsData(mask.value), "its mask depends on the text");
  const auto flat = [](const View& x) {
    return x.labels.WithShape(
        Join({Extent(x.labels.shape(), 0, 2)}, Dimensions(x.labels.shape(), 2)));
  };
  const float cap = node.Float("softcap", 0);
  Scores scores{flat(heads[0]), flat(heads[1]),
                AttentionScale(node, heads[0].labels.dim(3)) * heads[0].factor * heads[1].factor};
  if (cap > 0) {
    scores.cap = cap;
    scores.scale /= cap;
  }
  if (!tracer.Has(past) && tracer.Has(1)) {
    visibility.keys = node.inputs[1];
    visibility.keys_axis = -2;
  }
  scores.visibility = std::move(visibility);
  scores.sinks = sinks;
  HEARTH_ASSIGN(const View out,
                EmitAttention(tracer, scores, {flat(heads[2]), heads[2].factor}, keeps_past));
  const Shape shape = Join(Dimensions(heads[0].labels.shape(), 0, 3), {heads[2].labels.dim(3)});
  return GiveHeads(tracer, {out.labels.WithShape(shape), out.factor});
}

// The tables are at `input` and after it: with a row for each position if `whole`, else for each
// token of the step.
Result<View> Rotated(Tracer& tracer, const View& x, size_t input, bool whole, int64_t interleaved) {
  HEARTH_ASSIGN(const ValueId rows, tracer.rows().Read(x));
  HEARTH_REQUIRE(x.Tokens() == ViewAlong(rows, x.labels.shape(), 2).Tokens(),
                 "its positions are not along its third axis");
  std::vector<ValueId> inputs = {rows};
  for (const size_t table : {input, input + 1}) {
    HEARTH_ASSIGN(inputs.emplace_back(),
                  whole ? tracer.WholeTableAt(table) : tracer.TableAt(table));
  }
  const ValueId y = tracer.rows().Emit(op::kRotary, inputs, tracer.rows().Width(rows),
                                       {{"head_size", IntAttribute(x.labels.dim(3))},
                                        {"interleaved", IntAttribute(interleaved != 0 ? 1 : 0)}});
  return ViewAlong(y, x.labels.shape(), 2);
}

// The contrib operator and the standard one differ in the order of their inputs.
template <size_t kTables, size_t kPositions>
Status Rotary(Tracer& tracer) {
  const Node& node = tracer.node();
  const int64_t pairs = tracer.Probed(kTables).dim(-1), given = node.Int("num_heads", 0);
  HEARTH_ASSIGN(View x,
                HeadsAt(tracer, 0, given != 0 ? given : tracer.Probed(0).dim(-1) / (2 * pairs)));
  const int64_t turned = node.Int("rotary_embedding_dim", 0);
  HEARTH_REQUIRE(2 * pairs == (turned != 0 ? turned : x.labels.dim(3)),
                 "its tables are wider than what it turns");
  if (tracer.Has(kPositions)) HEARTH_TRY(tracer.TakeAsPositions(kPositions));
  HEARTH_ASSIGN(x, Rotated(tracer, x, kTables, tracer.Has(kPositions), node.Int("interleaved", 0)));
  return GiveHeads(tracer, x);
}

// How its caches are laid out does not matter: the fused path keeps its own.
Status GroupQueryAttention(Tracer& tracer) {
  constexpr size_t kPast = 3, kLengths = 5, kCos = 7, kPositions = 9, kBias = 10, kSinks = 11,
                   kNorms = 14;
  const Node& node = tracer.node();
  HEARTH_TRY(tracer.TakeAsLength(kLengths, /*less=*/1));
  if (tracer.Has(kPositions)) HEARTH_TRY(tracer.TakeAsPositions(kPositions));
  // With empty keys and values, it reads only its past.
  const bool shares = tracer.Has(1) && tracer.Probed(1).size() == 0;
  Heads heads;
  if (shares) {
    HEARTH_ASSIGN(heads[0], HeadsAt(tracer, 0, node.Int("num_heads", 0)));
    HEARTH_ASSIGN(heads[1], tracer.ViewAt(kPast));
    HEARTH_ASSIGN(heads[2], tracer.ViewAt(kPast + 1));
  } else {
    HEARTH_ASSIGN(heads, AllHeads(tracer, node.Int("num_heads", 0), node.Int("kv_num_heads", 0)));
  }
  for (size_t part = 0; part < (shares ? 1 : 2); ++part) {
    View& x = heads[part];
    if (tracer.Has(kNorms + part)) {
      const float epsilon = node.Float(part == 0 ? "q_norm_epsilon" : "k_norm_epsilon",
                                       node.Float("qk_norm_epsilon", 1e-6f));
      HEARTH_ASSIGN(
          x, NormalizeView(tracer, x, x.labels.dim(3), kNorms + part, SIZE_MAX, epsilon, false));
    }
    if (node.Int("do_rotary", 0) == 0) continue;
    HEARTH_ASSIGN(x, Rotated(tracer, x, kCos, true, node.Int("rotary_interleaved", 0)));
  }
  Visibility visibility{
      .causal = true,
      .window = std::clamp<int64_t>(node.Int("local_window_size", 0), 0, kMaxContextLength)};
  if (tracer.Has(kBias)) visibility.masks.push_back({Mask::kAdded, node.inputs[kBias]});
  ValueId sinks = kNone;
  if (tracer.Has(kSinks)) {
    HEARTH_ASSIGN(const Tensor given, tracer.ConstantAt(kSinks));
    sinks = tracer.rows().Vector({given.data<float>(), given.data<float>() + given.size()});
  } else if (node.Int("smooth_softmax", 0) == 1) {
    sinks = tracer.rows().Vector(std::vector<float>(heads[0].labels.dim(1)));
  }
  return GiveAttended(tracer, heads, kPast, std::move(visibility), sinks, shares);
}

Status MultiHeadAttention(Tracer& tracer) {
  constexpr size_t kBiases = 3, kPadding = 4, kBias = 5, kPast = 6;
  const Node& node = tracer.node();
  HEARTH_TRY(RefuseInputs(tracer, {kBiases}));
  HEARTH_ASSIGN(const Heads heads,
                AllHeads(tracer, node.Int("num_heads", 0), node.Int("num_heads", 0)));
  Visibility visibility{.causal = node.Int("unidirectional", 0) != 0};
  HEARTH_REQUIRE(!visibility.causal || tracer.Has(kPast) || tracer.step().past == 0,
                 "it counts positions from the start of the step, not of the past");
  if (tracer.Probed(kPadding).rank() == 1) {
    HEARTH_TRY(tracer.TakeAsLength(kPadding));
  } else if (tracer.Has(kPadding)) {
    HEARTH_REQUIRE(node.Float("mask_filter_value", kHiddenScore) <= kHiddenScore,
                   "its mask_filter_value does not hide a key");
    visibility.masks.push_back({Mask::kTrueShows, node.inputs[kPadding]});
  }
  if (tracer.Has(kBias)) visibility.masks.push_back({Mask::kAdded, node.inputs[kBias]});
  return GiveAttended(tracer, heads, kPast, std::move(visibility));
}

Status Attention(Tracer& tracer) {
  constexpr size_t kMask = 3, kPast = 4, kLengths = 6;
  const Node& node = tracer.node();
  HEARTH_TRY(RefuseInputs(tracer, {kLengths}));
  HEARTH_ASSIGN(const Heads heads,
                AllHeads(tracer, node.Int("q_num_heads", 0), node.Int("kv_num_heads", 0)));
  Visibility visibility{
      .causal = node.Int("is_causal", 0) != 0 || node.Int("right_window_size", -1) == 0,
      .window =
          std::clamp<int64_t>(node.Int("left_window_size", -1), -1, kMaxContextLength - 1) + 1};
  HEARTH_REQUIRE((!visibility.causal && visibility.window == 0) || tracer.Has(kPast) ||
                     tracer.step().past == 0,
                 "it counts positions from the start of the step, not of the past");
  if (tracer.Has(kMask)) {
    visibility.masks.push_back(
        {tracer.Probed(kMask).type() == ElementType::kBool ? Mask::kTrueShows : Mask::kAdded,
         node.inputs[kMask]});
  }
  return GiveAttended(tracer, heads, kPast, std::move(visibility));
}

constexpr std::pair<std::string_view, LiftFunction> kAttentionLifts[] = {
    {"Attention", Attention},
    {"MatMul", StartScores},
    {"RotaryEmbedding", Rotary<1, 3>},
    {"com.microsoft.GroupQueryAttention", GroupQueryAttention},
    {"com.microsoft.MRotaryEmbedding", Rotary<2, 1>},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention},
    {"com.microsoft.RotaryEmbedding", Rotary<2, 1>},
};

}  // namespace

LiftTable AttentionLifts() { return kAttentionLifts; }

}  // namespace hearth
