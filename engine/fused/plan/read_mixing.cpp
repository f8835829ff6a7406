// The readers of the operators that mix tokens. They also lay out a sequence's pages and state.
#include <algorithm>

#include "engine/fused/plan/readers.h"

namespace hearth {
namespace {

using plan::Attention;

Result<Attention> ReadQueries(NodeReader& node) {
  Attention attention;
  HEARTH_ASSIGN(attention.query, node.Input(0));
  HEARTH_ASSIGN(const int heads, node.Int("heads", 1, kMaxHeads));
  HEARTH_ASSIGN(attention.kv_heads, node.Int("kv_heads", 1, heads));
  HEARTH_ASSIGN(attention.scale, node.Float("scale"));
  HEARTH_ASSIGN(attention.softcap, node.Float("softcap"));
  attention.group = heads / attention.kv_heads;
  attention.head_size = attention.query.width / heads;
  if (heads % attention.kv_heads != 0 || attention.head_size > kMaxHeadSize ||
      !attention.query.SameShape({RowSet::kAll, heads * attention.head_size})) {
    return Misshapen("its inputs do not fit its heads");
  }
  return attention;
}

// An optional constant with a value for each query head.
Result<std::span<const float>> ReadPerHead(NodeReader& node, int input,
                                           const Attention& attention) {
  if (!node.HasInput(input)) return {};
  HEARTH_ASSIGN(const auto values, node.Floats(input));
  if (std::ssize(values) == int64_t{attention.kv_heads} * attention.group) return values;
  return Misshapen("its sinks or slopes do not fit its heads");
}

Status ReadBiases(NodeReader& node, int input, Attention& attention) {
  if (!node.HasInput(input)) return {};
  HEARTH_ASSIGN(attention.biases, node.Floats(input));
  HEARTH_ASSIGN(attention.distances, node.Int("distances", 1, kMaxContextLength));
  if (std::ssize(attention.biases) ==
      int64_t{attention.kv_heads} * attention.group * attention.distances)
    return {};
  return Misshapen("its biases do not fit its heads");
}

// The first attention over some keys and values gets a layer for them, and later ones share it.
Status PlaceInPages(NodeReader& node, Attention& attention) {
  GraphContext& context = node.context();
  auto& [slides, placed] = context.kv_layers[{node.info().inputs[1], node.info().inputs[2]}];
  attention.stores = !placed;
  if (!placed) {
    placed = (slides ? context.window_pages : context.pages)
                 .Add(attention.kv_heads, attention.head_size, attention.value_size);
  }
  if (placed->heads != attention.kv_heads)
    return Misshapen("its heads do not fit the KV it shares");
  attention.layer = *placed;
  attention.page_kind = slides ? BlockKind::kWindowPage : BlockKind::kPage;
  if (slides) context.window = std::max(context.window, attention.window);
  return {};
}

}  // namespace

Checked ReadPagedAttention(NodeReader& node) {
  HEARTH_ASSIGN(Attention attention, ReadQueries(node));
  HEARTH_ASSIGN(attention.key, node.Input(1));
  HEARTH_ASSIGN(attention.value, node.Input(2));
  HEARTH_ASSIGN(attention.window, node.Int("window", 0, kMaxContextLength));
  attention.value_size = attention.value.width / attention.kv_heads;
  if (!attention.key.SameShape({RowSet::kAll, attention.kv_heads * attention.head_size}) ||
      !attention.value.SameShape({RowSet::kAll, attention.kv_heads * attention.value_size}) ||
      attention.value_size > kMaxHeadSize) {
    return Misshapen("its inputs do not fit its heads");
  }
  HEARTH_ASSIGN(attention.out,
                node.Output(0, attention.query, attention.value.width * attention.group));
  HEARTH_ASSIGN(attention.sinks, ReadPerHead(node, 3, attention));
  HEARTH_ASSIGN(attention.slopes, ReadPerHead(node, 4, attention));
  HEARTH_TRY(ReadBiases(node, 5, attention));
  HEARTH_TRY(PlaceInPages(node, attention));
  return attention;
}

Checked ReadCrossAttention(NodeReader& node) {
  HEARTH_ASSIGN(Attention attention, ReadQueries(node));
  attention.cross = true;
  attention.cross_index = node.context().cross_pages.layers.size();
  attention.value_size = attention.head_size;
  HEARTH_ASSIGN(attention.out, node.Output(0, attention.query, attention.query.width));
  attention.layer =
      node.context().cross_pages.Add(attention.kv_heads, attention.head_size, attention.value_size);
  return attention;
}

Checked ReadCausalConv(NodeReader& node) {
  plan::CausalConv conv;
  HEARTH_ASSIGN(conv.input, node.Input(0));
  HEARTH_ASSIGN(conv.out, node.Output(0, conv.input, conv.input.width));
  HEARTH_ASSIGN(conv.weights, node.PlainMatrix(1));
  HEARTH_ASSIGN(conv.dilation, node.Int("dilation", 1, kMostDilation));
  if (!conv.input.SameShape({RowSet::kAll, conv.weights.columns}) ||
      conv.weights.rows > kMostTaps) {
    return Misshapen("its weights do not fit its input, or have too many taps");
  }
  if (node.HasInput(2)) {
    HEARTH_ASSIGN(conv.bias, node.Floats(2));
    if (std::ssize(conv.bias) != conv.input.width)
      return Misshapen("its bias does not fit its input");
  }
  conv.state_offset =
      node.context().TakeState(static_cast<size_t>(conv.history()) * conv.input.width);
  conv.draft_offset = node.context().TakeDraftInput(conv.input);
  return conv;
}

// Inputs: query, key, value, and optionally decay and beta.
Checked ReadLinearAttention(NodeReader& node) {
  plan::Recurrence recurrence;
  HEARTH_ASSIGN(recurrence.query, node.Input(0));
  std::array<int64_t, plan::Recurrence::kUpdating> widths{};
  for (int index = 0; index < std::ssize(widths); ++index) {
    if (!node.HasInput(index + 1)) continue;
    HEARTH_ASSIGN(const Rows rows, node.Input(index + 1));
    if (rows.set != RowSet::kAll || recurrence.query.set != RowSet::kAll)
      return Misshapen("its inputs lack rows");
    recurrence.updating[index] = rows;
    recurrence.draft_offsets[index] = node.context().TakeDraftInput(rows);
    widths[index] = rows.width;
  }
  HEARTH_ASSIGN(const int heads, node.Int("heads", 1, INT32_MAX));
  HEARTH_ASSIGN(const int value_heads, node.Int("value_heads", 1, INT32_MAX));
  HEARTH_ASSIGN(const float scale, node.Float("scale"));
  const Result<LinearAttention> attention =
      LinearAttention::Of({recurrence.query.width, widths[0], widths[1], widths[2], widths[3]},
                          heads, value_heads, scale);
  if (!attention) return Misshapen(attention.error().message);
  recurrence.attention = *attention;
  HEARTH_ASSIGN(recurrence.out, node.Output(0, recurrence.query, attention->out_width()));
  recurrence.state_offset =
      node.context().TakeState(attention->blocks() * attention->block_floats());
  return recurrence;
}

}  // namespace hearth
