// Attention and rotary embeddings. The lengths and positions that the source computes from its
// mask are what the executor knows of each row anyway, so those operands are dropped.
#include <algorithm>
#include <array>
#include <cmath>

#include "converter/passes/lift_rules.h"
#include "engine/ops/operators.h"

namespace hearth {
namespace {

// GroupQueryAttention's inputs.
enum GqaInput : size_t {
  kQuery = 0,
  kPastKey = 3,
  kPastValue = 4,
  kCos = 7,
  kPositions = 9,
  kBias = 10,  // Then head sinks and KV scales.
  kQueryNorm = 14,
  kGqaInputs = 16,
};

Status CheckPositions(const Rewriter& rewriter, size_t input) {
  if (IntegerInputBehind(rewriter, rewriter.node().Input(input)) != kNone) return {};
  return Fail(ErrorCode::kUnsupported, "its positions are not an input of the graph");
}

// The width of the cosine table at `input` and of the sine table after it.
Result<int> RotaryPairs(const Rewriter& rewriter, size_t input) {
  HEARTH_ASSIGN(const Constant cos, rewriter.ConstantAt(input));
  HEARTH_ASSIGN(const Constant sin, rewriter.ConstantAt(input + 1));
  if (cos.shape.size() != 2 || cos.shape != sin.shape || cos.size() == 0 ||
      cos.shape[1] > kMaxDimension) {
    return Fail(ErrorCode::kUnsupported, "its rotary tables have the shapes {} and {}",
                Describe(cos.shape), Describe(sin.shape));
  }
  return static_cast<int>(cos.shape[1]);
}

Result<ValueId> EmitRotary(Rewriter& rewriter, ValueId x, size_t tables, int64_t head_size,
                           int64_t interleaved) {
  HEARTH_ASSIGN(const int pairs, RotaryPairs(rewriter, tables));
  const RowShape rows = *rewriter.value(x).rows;
  if (2 * pairs > head_size || rows.width % head_size != 0) {
    return Fail(ErrorCode::kUnsupported, "its rotary tables do not fit heads of {}", head_size);
  }
  const Node& node = rewriter.node();
  return rewriter.Emit(op::kRotary, {x, node.inputs[tables], node.inputs[tables + 1]}, rows,
                       {{"head_size", IntAttribute(head_size)},
                        {"interleaved", IntAttribute(interleaved != 0 ? 1 : 0)}});
}

// The contrib operator and the standard one differ in the order of their inputs.
template <size_t kTables, size_t kPositionInput>
Status LiftRotary(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const RowShape x, rewriter.RowsAt(0));
  HEARTH_ASSIGN(const int pairs, RotaryPairs(rewriter, kTables));
  HEARTH_TRY(CheckPositions(rewriter, kPositionInput));
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t rotated = node.Int("rotary_embedding_dim", 0);
  if (x.rank != 3 || x.last != x.width || node.Float("scale", 1) != 1 ||
      node.Int("is_packed_batching", 0) != 0 ||
      (rotated != 0 && (rotated != 2 * pairs || heads <= 0))) {
    return Fail(ErrorCode::kUnsupported, "this form of rotary embedding is not implemented");
  }
  HEARTH_ASSIGN(const ValueId out,
                EmitRotary(rewriter, node.inputs[0], kTables,
                           rotated == 0 ? 2 * pairs : x.width / heads, node.Int("interleaved", 0)));
  rewriter.Replace(0, out);
  return {};
}

Status CheckPlainAttention(const Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_TRY(RefuseInputs(rewriter, kBias, kQueryNorm));
  HEARTH_TRY(RefuseInputs(rewriter, kGqaInputs, node.inputs.size()));
  if (node.Input(kPositions) != kNone) HEARTH_TRY(CheckPositions(rewriter, kPositions));
  for (const size_t past : {kPastKey, kPastValue}) {
    if (node.Input(past) != kNone && !rewriter.value(node.inputs[past]).is_input) {
      return Fail(ErrorCode::kUnsupported, "its past keys and values are not inputs of the graph");
    }
  }
  if (node.Int("causal", 1) != 1) return Fail(ErrorCode::kUnsupported, "it is not causal");
  if (node.Int("smooth_softmax", 0) == 1) {
    return Fail(ErrorCode::kUnsupported, "smooth_softmax is not implemented");
  }
  return {};
}

// Query, key and value, which may come packed in the first input.
Result<std::array<ValueId, 3>> SplitHeads(Rewriter& rewriter, int64_t heads, int64_t kv_heads) {
  const Node& node = rewriter.node();
  HEARTH_ASSIGN(const RowShape first, rewriter.RowsAt(kQuery));
  const bool packed = node.Input(1) == kNone && node.Input(2) == kNone;
  const auto refuse = [&] {
    return Fail(ErrorCode::kUnsupported, "its inputs do not fit {} heads and {} KV heads", heads,
                kv_heads);
  };
  if (kv_heads < 1 || heads < kv_heads || heads > first.width || heads % kv_heads != 0 ||
      first.last != first.width || first.width % (packed ? heads + 2 * kv_heads : heads) != 0) {
    return refuse();
  }
  const int64_t head_size = first.width / (packed ? heads + 2 * kv_heads : heads);
  const int query_width = static_cast<int>(heads * head_size);
  const int kv_width = static_cast<int>(kv_heads * head_size);
  const ValueId x = node.inputs[kQuery];
  if (packed) {
    return std::array{EmitColumns(rewriter, x, 0, query_width),
                      EmitColumns(rewriter, x, query_width, kv_width),
                      EmitColumns(rewriter, x, query_width + kv_width, kv_width)};
  }
  for (const size_t input : {1, 2}) {
    HEARTH_ASSIGN(const RowShape rows, rewriter.RowsAt(input));
    if (rows.width != kv_width) return refuse();
  }
  return std::array{x, node.inputs[1], node.inputs[2]};
}

Status LiftGroupQueryAttention(Rewriter& rewriter) {
  const Node& node = rewriter.node();
  HEARTH_TRY(CheckPlainAttention(rewriter));
  const int64_t heads = node.Int("num_heads", 0);
  const int64_t kv_heads = node.Int("kv_num_heads", 0);
  HEARTH_ASSIGN(auto qkv, SplitHeads(rewriter, heads, kv_heads));
  const RowShape out = *rewriter.value(qkv[0]).rows;
  const int head_size = static_cast<int>(out.width / heads);
  for (const size_t index : {0, 1}) {
    if (node.Input(kQueryNorm + index) != kNone) {
      HEARTH_ASSIGN(const ValueId weight, VectorAt(rewriter, kQueryNorm + index, head_size));
      const float epsilon = node.Float(index == 0 ? "q_norm_epsilon" : "k_norm_epsilon",
                                       node.Float("qk_norm_epsilon", 1e-6f));
      qkv[index] = EmitNorm(rewriter, qkv[index], weight, kNone, epsilon, /*centered=*/false);
    }
    if (node.Int("do_rotary", 0) != 0) {
      HEARTH_ASSIGN(qkv[index], EmitRotary(rewriter, qkv[index], kCos, head_size,
                                           node.Int("rotary_interleaved", 0)));
    }
  }
  const float scale = node.Float("scale", 0);
  const int64_t window =
      std::clamp<int64_t>(node.Int("local_window_size", 0), 0, kMaxContextLength);
  rewriter.Replace(
      0, rewriter.Emit(
             op::kPagedAttention, {qkv.begin(), qkv.end()}, out,
             {{"heads", IntAttribute(heads)},
              {"kv_heads", IntAttribute(kv_heads)},
              {"window", IntAttribute(window)},
              {"scale",
               FloatAttribute(scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size)))},
              {"softcap", FloatAttribute(std::max(node.Float("softcap", 0), 0.0f))}}));
  return {};
}

}  // namespace

std::vector<Rule> AttentionRules() {
  return {
      {Op("com.microsoft.GroupQueryAttention", {Row()}),
       LiftGroupQueryAttention,
       {"num_heads", "kv_num_heads", "scale", "softcap", "do_rotary", "rotary_interleaved",
        "local_window_size", "causal", "smooth_softmax", "qk_norm_epsilon", "q_norm_epsilon",
        "k_norm_epsilon",
        // Only says how ONNX Runtime sizes its own buffers.
        "sliding_window_cache"}},
      {Op("com.microsoft.RotaryEmbedding", {Row()}),
       LiftRotary<2, 1>,
       {"interleaved", "num_heads", "rotary_embedding_dim", "scale", "is_packed_batching"}},
      {Op("RotaryEmbedding", {Row()}),
       LiftRotary<1, 3>,
       {"interleaved", "num_heads", "rotary_embedding_dim"}},
  };
}

}  // namespace hearth
