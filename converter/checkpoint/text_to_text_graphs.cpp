#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converter/checkpoint/graph_builder.h"
#include "converter/checkpoint/graphs.h"

namespace hearth::checkpoint {
namespace {

// Half of the buckets hold one distance each, and the others ever more, up to `farthest`. This is
// computed in float32, as in transformers, since some distances fall on a boundary.
int BucketOf(int distance, int buckets, int farthest) {
  const int exact = buckets / 2;
  if (distance < exact) return distance;
  const float share = std::log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      static_cast<float>(std::log(static_cast<double>(farthest) / exact));
  return std::min(buckets - 1,
                  exact + static_cast<int>(share * static_cast<float>(buckets - exact)));
}

// Writes the encoder, or the decoder without a past.
class StackWriter {
 public:
  StackWriter(const TextToText& model, bool decodes, Tensors& tensors)
      : model_(model),
        decodes_(decodes),
        graph_(tensors),
        root_(Module{"", "/"} / (decodes ? "decoder" : "encoder")) {}

  Graph Write() && {
    const Module top{"", "/"};
    const ValueId ids =
        graph_.Input("input_ids", ElementType::kInt64, Shape(2, kOpenDimension), "sequence_length");
    if (decodes_) {
      states_ =
          graph_.Input("encoder_hidden_states", ElementType::kFloat32,
                       {kOpenDimension, kOpenDimension, model_.hidden}, "encoder_sequence_length");
    }
    ValueId x = graph_.Embed(top / "shared", ids, model_.vocabulary, model_.hidden);
    bias_ = Bias(root_ / "block.0.layer.0.SelfAttention.relative_attention_bias", ids);
    for (int layer = 0; layer < (decodes_ ? model_.decoder_layers : model_.layers); ++layer)
      x = WriteLayer(root_ / fmt::format("block.{}", layer), x);
    x = Norm(root_ / "final_layer_norm", x);
    if (!decodes_) {
      graph_.Output("last_hidden_state", x);
      return std::move(graph_).Finish();
    }
    const Module head = top / "lm_head";
    if (model_.scales_output)
      x = graph_.Emit(head, "Mul", {x, graph_.Float(1 / std::sqrt(model_.hidden))});
    const bool has_head = graph_.tensors().Has("lm_head.weight");
    const ValueId weights = graph_.Weight(has_head ? head : top / "shared", "weight",
                                          {model_.vocabulary, model_.hidden});
    graph_.Output("logits", graph_.Product(head, x, weights));
    return std::move(graph_).Finish();
  }

 private:
  // [head, query, key]
  ValueId Bias(const Module& module, ValueId ids) {
    const int farthest = model_.farthest, buckets = decodes_ ? model_.buckets : model_.buckets / 2;
    const Constant learned =
        graph_.tensors().Take(module.tensors + "weight", {model_.buckets, model_.heads});
    const std::vector<float> by_bucket = learned.Floats();
    // By head, and then by the key's position less the query's.
    std::vector<float> table;
    for (int head = 0; head < model_.heads; ++head) {
      for (int offset = -farthest; offset <= farthest; ++offset) {
        const int ahead = offset > 0 && !decodes_ ? buckets : 0;
        table.push_back(
            by_bucket[(ahead + BucketOf(std::abs(offset), buckets, farthest)) * model_.heads +
                      head]);
      }
    }
    const ValueId keys =
        graph_.Emit(module, "Range", {graph_.Int(0), graph_.Length(module, ids), graph_.Int(1)});
    const ValueId queries = graph_.Emit(module, "Unsqueeze", {keys, graph_.Ints({1})});
    ValueId offsets = graph_.Emit(
        module, "Sub", {graph_.Emit(module, "Add", {keys, graph_.Int(farthest)}), queries});
    offsets =
        graph_.Emit(module, "Clip", {offsets, graph_.Int(0), graph_.Int(int64_t{2} * farthest)});
    return graph_.Emit(
        module, "Gather",
        {graph_.Floats({1, model_.heads, 2 * farthest + 1}, std::move(table)), offsets},
        {{"axis", IntAttribute(2)}});
  }

  ValueId Norm(const Module& module, ValueId x) {
    return graph_.Emit(module, "RMSNormalization",
                       {x, graph_.Weight(module, "weight", {model_.hidden})},
                       {{"epsilon", FloatAttribute(static_cast<float>(model_.epsilon))}});
  }

  // Of `x` to itself, or with `crosses` to the encoder's states.
  ValueId Attention(const Module& block, ValueId x, bool crosses) {
    const Module module = block / (crosses ? "EncDecAttention" : "SelfAttention");
    const int width = model_.heads * model_.head_size;
    const ValueId own = Norm(block / "layer_norm", x), other = crosses ? states_ : own;
    const auto project = [&](std::string_view name, ValueId input) {
      return graph_.Linear(module / name, input, model_.hidden, width, /*has_bias=*/false);
    };
    const ValueId y = graph_.Emit(
        module, "Attention",
        {project("q", own), project("k", other), project("v", other), crosses ? kNone : bias_},
        {{"q_num_heads", IntAttribute(model_.heads)},
         {"kv_num_heads", IntAttribute(model_.heads)},
         {"is_causal", IntAttribute(decodes_ && !crosses ? 1 : 0)},
         {"scale", FloatAttribute(1)}});
    return graph_.Emit(
        block, "Add",
        {x, graph_.Linear(module / "o", y, width, model_.hidden, /*has_bias=*/false)});
  }

  ValueId WriteLayer(const Module& layer, ValueId x) {
    x = Attention(layer / "layer.0", x, /*crosses=*/false);
    if (decodes_) x = Attention(layer / "layer.1", x, /*crosses=*/true);
    const Module block = layer / (decodes_ ? "layer.2" : "layer.1"),
                 module = block / "DenseReluDense";
    const ValueId normed = Norm(block / "layer_norm", x);
    const auto widen = [&](std::string_view name) {
      return graph_.Linear(module / name, normed, model_.hidden, model_.feed_forward,
                           /*has_bias=*/false);
    };
    ValueId y = graph_.Activate(module, widen(model_.gates ? "wi_0" : "wi"), model_.activation);
    if (model_.gates) y = graph_.Emit(module, "Mul", {y, widen("wi_1")});
    return graph_.Emit(block, "Add",
                       {x, graph_.Linear(module / "wo", y, model_.feed_forward, model_.hidden,
                                         /*has_bias=*/false)});
  }

  const TextToText& model_;
  const bool decodes_;
  GraphBuilder graph_;
  const Module root_;
  ValueId states_ = kNone;
  ValueId bias_ = kNone;  // The first layer's, which all layers use.
};

}  // namespace

std::vector<NamedGraph> TextToTextGraphs(const TextToText& model, Tensors& tensors) {
  // Older checkpoints repeat the embeddings, and have a bias that nothing reads.
  tensors.Leave("embed_tokens.weight");
  tensors.Leave("EncDecAttention.relative_attention_bias.weight");
  return {{"encoder", StackWriter(model, /*decodes=*/false, tensors).Write()},
          {"decoder", StackWriter(model, /*decodes=*/true, tensors).Write()}};
}

}  // namespace hearth::checkpoint
