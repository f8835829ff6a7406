// ONNX Runtime's own attention operators.
#include <algorithm>
#include <optional>

#include "engine/generic/ops/attention.h"
#include "engine/generic/ops/op_tables.h"

namespace hearth {
namespace {

using QueryKeyValue = std::array<Tensor, 3>;  // Queries, keys and values.

Result<QueryKeyValue> SplitPacked(const OpCall& call, const Tensor& x,
                                  const std::array<int64_t, 3>& heads) {
  HEARTH_REQUIRE(
      x.rank() == 3 && std::max(heads[0], heads[1]) <= x.dim(2) && std::min(heads[0], heads[1]) > 0,
      "its heads do not fit {}", Describe(x.shape()));
  HEARTH_ASSIGN(const Tensor all, SplitHeads(call, x, heads[0] + heads[1] + heads[2]));
  QueryKeyValue parts;
  for (int64_t part = 0, first = 0; part < 3; first += heads[part++]) {
    HEARTH_ASSIGN(parts[part], Narrow(call, all, 1, first, heads[part]));
  }
  return parts;
}

// As in ONNX Runtime, padding only lowers a score, so a row that is all padding still attends.
Result<Tensor> PaddingBias(const OpCall& call, const QueryKeyValue& heads, const Tensor& mask,
                           int64_t past) {
  const int64_t batches = heads[0].dim(0), queries = heads[0].dim(2), keys = heads[1].dim(2);
  const bool lengths = mask.shape() == Shape{batches};
  const bool by_query = mask.shape() == Shape{batches, queries, keys};
  if (mask.present() && !lengths && !by_query && mask.shape() != Shape{batches, keys}) {
    return Fail(ErrorCode::kUnsupported, "a mask of {} is not implemented", Describe(mask.shape()));
  }
  Tensor bias;
  if (mask.present()) {
    // Unless the mask differs by query, one row serves them all.
    const Tensor rows = Tensor::ShapeOnly(heads[0].type(), {batches, 1, by_query ? queries : 1});
    HEARTH_ASSIGN(
        bias, BiasWhere(call, rows, heads[1], [&](int64_t batch, int64_t query, int64_t key) {
          return lengths ? key < mask.Int(batch)
                         : mask.Int((by_query ? batch * queries + query : batch) * keys + key) > 0;
        }));
    const double filter = call.node().Float("mask_filter_value", -10000);
    HEARTH_ASSIGN(bias,
                  MapFloats(call, bias, [=](double hidden) { return std::max(hidden, filter); }));
  }
  if (call.node().Int("unidirectional", 0) == 0 || queries == 1) return bias;
  HEARTH_REQUIRE(keys == past + queries, "it is causal, but has {} keys for {} positions", keys,
                 past + queries);
  HEARTH_ASSIGN(const Tensor causal,
                BiasWhere(call, heads[0], heads[1], [&](int64_t, int64_t query, int64_t key) {
                  return key <= past + query;
                }));
  return AddBias(call, causal, bias);
}

Status GiveAttended(OpCall& call, const QueryKeyValue& heads, const Tensor& limits,
                    const Tensor& bias, const Tensor& sinks = {}) {
  HEARTH_ASSIGN(const Attended attended,
                Attend(call, heads[0], heads[1], heads[2], {limits, bias}, sinks));
  return call.Give(JoinHeads(call, attended.out));
}

// Inputs: x, weights, bias, mask, past, attention bias.
Status ProjectedAttention(OpCall& call) {
  if (call.has(4)) return Fail(ErrorCode::kUnsupported, "its past input is not implemented");
  const auto sizes = call.node().Ints("qkv_hidden_sizes");
  if (std::adjacent_find(sizes.begin(), sizes.end(), std::not_equal_to()) != sizes.end()) {
    return Fail(ErrorCode::kUnsupported, "unequal qkv_hidden_sizes are not implemented");
  }
  const int64_t count = call.node().Int("num_heads", 0);
  HEARTH_ASSIGN(const Tensor product, MatMul(call, call.in(0), call.in(1)));
  HEARTH_REQUIRE(sizes.empty() || (product.rank() == 3 && sizes[0] == product.dim(2) / 3),
                 "its qkv_hidden_sizes do not fit its weights");
  HEARTH_ASSIGN(const Tensor packed, AddBias(call, product, call.in(2)));
  HEARTH_ASSIGN(const QueryKeyValue heads, SplitPacked(call, packed, {count, count, count}));
  HEARTH_ASSIGN(const Tensor limits, PaddingBias(call, heads, call.in(3), 0));
  return GiveAttended(call, heads, limits, call.in(5));
}

// Inputs: q, k, v, their biases in one, mask, attention bias, past k, past v.
Status MultiHeadAttention(OpCall& call) {
  QueryKeyValue heads;
  for (int64_t part = 0, first = 0; part < 3;
       first += heads[part].dim(1) * heads[part].dim(3), ++part) {
    Tensor x = call.in(part);
    if (call.has(3) && x.rank() == 3) {
      HEARTH_ASSIGN(const Tensor bias, Narrow(call, call.in(3), 0, first, x.dim(2)));
      HEARTH_ASSIGN(x, Add(call, x, bias));
    }
    HEARTH_ASSIGN(heads[part], SplitHeads(call, x, call.node().Int("num_heads", 0)));
    if (part == 0) continue;
    HEARTH_ASSIGN(heads[part], AppendPositions(call, call.in(5 + part), heads[part]));
    HEARTH_TRY(call.Give(heads[part], part));
  }
  HEARTH_ASSIGN(const Tensor limits, PaddingBias(call, heads, call.in(4),
                                                 call.in(6).rank() == 4 ? call.in(6).dim(2) : 0));
  return GiveAttended(call, heads, limits, call.in(5));
}

enum GqaInput : size_t {
  kPast = 3,
  kLengths = 5,
  kTotal,
  kCos,
  kSin,
  kPositions,
  kBias,
  kSinks,
  kCacheScales,
  kNorms = 14
};

// The position of each of the step's tokens, as [batch, token]. A first prompt is padded at its
// end, and any later step ends at the sequence's length.
Result<Tensor> PositionsOf(const OpCall& call, int64_t batches, int64_t tokens, int64_t total) {
  HEARTH_REQUIRE(call.in(kLengths).size() == batches, "its lengths do not fit the batch");
  HEARTH_ASSIGN(Tensor positions, call.New(ElementType::kInt64, {batches, tokens}));
  for (int64_t at = 0; at < positions.size() && !call.dry(); ++at) {
    const int64_t last = tokens == total ? tokens - 1 : call.in(kLengths).Int(at / tokens);
    HEARTH_REQUIRE(last >= tokens - 1 && last < total, "a length does not fit {} tokens of {}",
                   tokens, total);
    positions.data<int64_t>()[at] = last - (tokens - 1) + at % tokens;
  }
  return positions;
}

// The past, grown to `total` positions, with the fresh ones in their places.
Result<Tensor> UpdateCache(const OpCall& call, const Tensor& past, const Tensor& fresh,
                           const Tensor& positions, int64_t total) {
  Shape shape = fresh.shape();
  shape[2] = past.size() > 0 && past.rank() == 4 ? past.dim(2) : 0;
  HEARTH_REQUIRE(past.size() == 0 || past.shape() == shape, "its past {} does not fit {}",
                 Describe(past.shape()), Describe(fresh.shape()));
  shape[2] = std::max(shape[2], total);
  HEARTH_ASSIGN(Tensor cache, Filled(call, fresh.type(), shape, 0));
  if (cache.data() == nullptr || fresh.size() == 0) return cache;
  const Strides strides = StridesOf(shape), own = StridesOf(fresh.shape());
  CopyStrided(call, past.shape(), {past, StridesOf(past.shape())}, {cache, strides});
  for (int64_t batch = 0; batch < shape[0]; ++batch) {
    CopyStrided(
        call, Join({1}, Dimensions(fresh.shape(), 1)), {fresh, own, batch * own[0]},
        {cache, strides, batch * strides[0] + positions.Int(batch * fresh.dim(2)) * strides[2]});
  }
  return cache;
}

// With sliding_window_cache, a cache keeps only the latest positions, from its first row on.
struct WindowedCache {
  int64_t capacity;
  int64_t window;

  // The position in the first row once the sequence has `length` tokens. A full cache drops all
  // that the next token's sliding window does not need.
  int64_t FirstPosition(int64_t length) const {
    const int64_t dropped = capacity - window + 1;
    return length <= capacity ? 0 : RoundUp(length - capacity, dropped);
  }
};

Result<WindowedCache> WindowedCacheOf(const OpCall& call) {
  const Tensor& past = call.in(kPast);
  const int64_t window = call.node().Int("local_window_size", -1);
  const int64_t capacity = past.rank() == 4 ? past.dim(2) : 0;
  HEARTH_REQUIRE(
      window > 0 && window <= std::min<int64_t>(capacity, INT32_MAX),
      "its sliding_window_cache needs a local_window_size from 1 to the size of its past");
  if (!call.has(kBias)) return WindowedCache{capacity, window};
  return Fail(ErrorCode::kUnsupported, "a bias with sliding_window_cache is not implemented");
}

// The row of the cache that each of the step's tokens goes to, before any is dropped.
Result<Tensor> RowsIn(const OpCall& call, const WindowedCache& cache, const Tensor& positions) {
  HEARTH_ASSIGN(Tensor rows, call.New(ElementType::kInt64, positions.shape()));
  for (int64_t at = 0; at < rows.size() && !call.dry(); ++at) {
    const int64_t past = positions.Int(at - at % rows.dim(1));
    rows.data<int64_t>()[at] = positions.Int(at) - cache.FirstPosition(past);
  }
  return rows;
}

// What the cache keeps of `all`, which has the past's rows and then the step's.
Result<Tensor> Evict(const OpCall& call, const WindowedCache& cache, const Tensor& all,
                     const Tensor& positions) {
  Shape shape = all.shape();
  shape[2] = cache.capacity;
  HEARTH_ASSIGN(Tensor kept, Filled(call, all.type(), shape, 0));
  if (kept.data() == nullptr) return kept;
  const Strides from = StridesOf(all.shape()), to = StridesOf(shape);
  const int64_t tokens = positions.dim(1);
  for (int64_t batch = 0; batch < shape[0]; ++batch) {
    const int64_t past = tokens > 0 ? positions.Int(batch * tokens) : 0;
    // A first prompt may be padded.
    const int64_t length =
        std::clamp(call.in(kLengths).Int(batch), past - 1, past + tokens - 1) + 1;
    const int64_t first = cache.FirstPosition(length);
    CopyStrided(call, {1, shape[1], length - first, shape[3]},
                {all, from, batch * from[0] + (first - cache.FirstPosition(past)) * from[2]},
                {kept, to, batch * to[0]});
  }
  return kept;
}

// With empty keys and values, the past is another layer's present, and has the step's tokens too.
bool SharesPast(const OpCall& call) {
  return call.in(1).rank() == 3 && call.in(1).dim(1) == 0 && call.in(0).size() > 0;
}

// Puts the past before the step's keys and values, and gives the new caches. Returns the row of
// each of the step's tokens among those keys.
Result<Tensor> ExtendCaches(OpCall& call, QueryKeyValue& heads, const Tensor& positions,
                            int64_t total) {
  if (SharesPast(call)) {
    HEARTH_REQUIRE(heads[1].dim(2) >= total || call.dry(), "its past lacks the step's tokens");
    for (const size_t part : {1, 2}) HEARTH_TRY(call.Give(heads[part], part));
    return positions;
  }
  std::optional<WindowedCache> windowed;
  Tensor rows = positions;
  const Tensor& past = call.in(kPast);
  const bool grows =
      past.size() == 0 || (call.node().opset < kFixedCacheOpset && past.rank() == 4 &&
                           past.dim(2) == total - positions.dim(1));
  if (call.node().Int("sliding_window_cache", 0) != 0 && !grows) {
    HEARTH_ASSIGN(windowed, WindowedCacheOf(call));
    HEARTH_ASSIGN(rows, RowsIn(call, *windowed, positions));
    total = windowed->capacity + positions.dim(1);
  }
  for (const size_t part : {1, 2}) {
    Tensor& all = heads[part];
    HEARTH_ASSIGN(all, UpdateCache(call, call.in(kPast + part - 1), all, rows, total));
    HEARTH_TRY(call.Give(windowed ? Evict(call, *windowed, all, positions) : all, part));
  }
  return rows;
}

Result<QueryKeyValue> GroupedHeads(const OpCall& call) {
  const int64_t kv_heads = call.node().Int("kv_num_heads", 0);
  const std::array counts = {call.node().Int("num_heads", 0), kv_heads, kv_heads};
  if (!call.has(1)) return SplitPacked(call, call.in(0), counts);
  QueryKeyValue heads;
  for (size_t part = 0; part < heads.size(); ++part) {
    if (part > 0 && SharesPast(call)) {
      heads[part] = call.in(kPast + part - 1);
      HEARTH_REQUIRE(heads[part].rank() == 4 && heads[part].dim(1) == kv_heads,
                     "it has no keys, and its past does not fit its heads");
      continue;
    }
    HEARTH_ASSIGN(heads[part], SplitHeads(call, call.in(part), counts[part]));
    HEARTH_REQUIRE(heads[part].dim(0) == heads[0].dim(0) && heads[part].dim(2) == heads[0].dim(2),
                   "its queries, keys and values differ in length");
  }
  return heads;
}

Status GroupQueryAttention(OpCall& call) {
  const NodeInfo& node = call.node();
  if (call.has(kCacheScales) || call.has(kCacheScales + 1)) {
    return Fail(ErrorCode::kUnsupported,
                "quantized caches, with a k_scale or a v_scale, are not implemented");
  }
  if (node.Int("local_window_size", -1) == 0) {
    return Fail(ErrorCode::kUnsupported, "a local_window_size of 0 is not implemented");
  }
  HEARTH_ASSIGN(QueryKeyValue heads, GroupedHeads(call));
  const int64_t tokens = heads[0].dim(2);
  HEARTH_TRY(Reshape(call.in(kTotal), {}));
  const int64_t total = call.in(kTotal).shape_only() ? tokens : call.in(kTotal).Int();
  HEARTH_ASSIGN(const Tensor positions, PositionsOf(call, heads[0].dim(0), tokens, total));
  for (size_t part = 0; part < (SharesPast(call) ? 1 : 2); ++part) {
    if (call.has(kNorms + part)) {
      const float epsilon = node.Float(part == 0 ? "q_norm_epsilon" : "k_norm_epsilon",
                                       node.Float("qk_norm_epsilon", 1e-6f));
      HEARTH_ASSIGN(heads[part],
                    Normalize(call, heads[part], 3, call.in(kNorms + part), {}, epsilon, false));
    }
    if (node.Int("do_rotary", 0) == 0) continue;
    HEARTH_ASSIGN(
        heads[part],
        RotateTo(call, heads[part], call.has(kPositions) ? call.in(kPositions) : positions,
                 call.in(kCos), call.in(kSin), node.Int("rotary_interleaved", 0) != 0));
  }
  HEARTH_ASSIGN(const Tensor rows, ExtendCaches(call, heads, positions, total));
  const int64_t window = node.Int("local_window_size", -1);
  HEARTH_ASSIGN(const Tensor limits,
                BiasWhere(call, heads[0], heads[1], [&](int64_t batch, int64_t query, int64_t key) {
                  const int64_t behind = rows.data<int64_t>()[batch * tokens + query] - key;
                  return behind >= 0 && (window <= 0 || behind < window);
                }));
  Tensor sinks = call.in(kSinks);
  if (!sinks.present() && node.Int("smooth_softmax", 0) == 1) {
    HEARTH_ASSIGN(sinks, Filled(call, heads[0].type(), {heads[0].dim(1)}, 0));
  }
  return GiveAttended(call, heads, limits, call.in(kBias), sinks);
}

constexpr OpSpec kContribAttentionOps[] = {
    {"com.microsoft.Attention", 1, "F F F? I? F? F?", 1,
     "do_rotary=0 mask_filter_value num_heads! qkv_hidden_sizes scale unidirectional",
     ProjectedAttention},
    {"com.microsoft.GroupQueryAttention", 1, "F F? F? F? F? I I F? F? I? F? F? A? A? F? F?", 3,
     "causal=1 do_rotary k_norm_epsilon kv_num_heads! local_window_size num_heads! q_norm_epsilon "
     "qk_norm_epsilon rotary_interleaved scale sliding_window_cache=0|1 smooth_softmax softcap",
     GroupQueryAttention},
    {"com.microsoft.MultiHeadAttention", 1, "F F F F? I? F? F? F?", 3,
     "mask_filter_value num_heads! scale unidirectional", MultiHeadAttention},
};

}  // namespace

std::span<const OpSpec> ContribAttentionOps() { return kContribAttentionOps; }

}  // namespace hearth
