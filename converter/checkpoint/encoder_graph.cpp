#include <fmt/format.h>

#include "converter/checkpoint/graph_builder.h"
#include "converter/checkpoint/graphs.h"

namespace hearth::checkpoint {
namespace {

class EncoderWriter {
 public:
  EncoderWriter(const Encoder& model, Tensors& tensors)
      : model_(model),
        graph_(tensors),
        root_{tensors.FindPrefix({"", model.prefix}, "embeddings.word_embeddings.weight"), "/"} {}

  Graph Write() && {
    const ValueId ids = TokenInput("input_ids"), mask = TokenInput("attention_mask");
    ValueId x = Embeddings(root_ / "embeddings", ids);
    for (int layer = 0; layer < model_.layers; ++layer)
      x = WriteLayer(root_ / fmt::format("encoder.layer.{}", layer), x, mask);
    if (model_.scores) {
      graph_.Output("logits", Score(x));
    } else {
      graph_.Output("last_hidden_state", x);
    }
    // The heads of pretraining come after that output. Older versions also saved these two buffers.
    for (const char* part :
         {"cls.", "lm_head.", "pooler.", "embeddings.position_ids", "embeddings.token_type_ids"}) {
      graph_.tensors().Leave(part);
    }
    return std::move(graph_).Finish();
  }

 private:
  ValueId TokenInput(std::string name) {
    return graph_.Input(std::move(name), ElementType::kInt64, Shape(2, kOpenDimension),
                        "sequence_length");
  }

  // From the first token's state. RoBERTa's head has its own layer in place of BERT's pooler.
  ValueId Score(ValueId x) {
    const Module head = Module{"", "/"} / "classifier";
    const bool has_own = model_.padding_id.has_value();
    x = graph_.Emit(head, "Gather", {x, graph_.Int(0)}, {{"axis", IntAttribute(1)}});
    x = graph_.Linear(has_own ? head / "dense" : root_ / "pooler.dense", x, model_.hidden,
                      model_.hidden, /*has_bias=*/true);
    x = graph_.Emit(head, "Tanh", {x});
    return graph_.Linear(has_own ? head / "out_proj" : head, x, model_.hidden, 1,
                         /*has_bias=*/true);
  }

  ValueId Positions(const Module& module, ValueId ids) {
    if (!model_.padding_id)
      return graph_.Emit(module, "Range",
                         {graph_.Int(0), graph_.Length(module, ids), graph_.Int(1)});
    const ValueId padding = graph_.Int(*model_.padding_id);
    ValueId counts = graph_.Emit(module, "Not", {graph_.Emit(module, "Equal", {ids, padding})});
    counts = graph_.Emit(module, "Cast", {counts},
                         {{"to", IntAttribute(static_cast<int>(ElementType::kInt64))}});
    const ValueId so_far = graph_.Emit(module, "CumSum", {counts, graph_.Int(1)});
    return graph_.Emit(module, "Add", {graph_.Emit(module, "Mul", {so_far, counts}), padding});
  }

  ValueId Embeddings(const Module& module, ValueId ids) {
    const int width = model_.hidden;
    // RoBERTa's tokenizers give no token types, so its exports take none.
    const ValueId types = model_.padding_id ? graph_.Ints({0}) : TokenInput("token_type_ids");
    const ValueId typed = graph_.Emit(
        module, "Add",
        {graph_.Embed(module / "word_embeddings", ids, model_.vocabulary, width),
         graph_.Embed(module / "token_type_embeddings", types, model_.token_types, width)});
    const ValueId positions = Positions(module, ids);
    return AddAndNorm(
        module, typed,
        graph_.Embed(module / "position_embeddings", positions, model_.positions, width));
  }

  ValueId AddAndNorm(const Module& parent, ValueId x, ValueId y) {
    const Module module = parent / "LayerNorm";
    // The first checkpoints kept TensorFlow's names.
    const bool is_old = graph_.tensors().Has(module.tensors + "gamma");
    return graph_.Emit(module, "LayerNormalization",
                       {graph_.Emit(parent, "Add", {x, y}),
                        graph_.Weight(module, is_old ? "gamma" : "weight", {model_.hidden}),
                        graph_.Weight(module, is_old ? "beta" : "bias", {model_.hidden})},
                       {{"epsilon", FloatAttribute(static_cast<float>(model_.epsilon))}});
  }

  ValueId WriteLayer(const Module& layer, ValueId x, ValueId mask) {
    const int width = model_.hidden;
    const Module heads = layer / "attention.self", attended = layer / "attention.output";
    const auto dense = [&](const Module& module, ValueId input, int inputs, int outputs) {
      return graph_.Linear(module, input, inputs, outputs, /*has_bias=*/true);
    };
    ValueId y =
        graph_.Emit(heads, "com.microsoft.MultiHeadAttention",
                    {dense(heads / "query", x, width, width), dense(heads / "key", x, width, width),
                     dense(heads / "value", x, width, width), kNone, mask},
                    {{"num_heads", IntAttribute(model_.heads)}});
    x = AddAndNorm(attended, x, dense(attended / "dense", y, width, width));
    y = dense(layer / "intermediate.dense", x, width, model_.feed_forward);
    y = graph_.Activate(layer / "intermediate", y, model_.activation);
    return AddAndNorm(layer / "output", x,
                      dense(layer / "output.dense", y, model_.feed_forward, width));
  }

  const Encoder& model_;
  GraphBuilder graph_;
  const Module root_;
};

}  // namespace

Graph EncoderGraph(const Encoder& model, Tensors& tensors) {
  return EncoderWriter(model, tensors).Write();
}

}  // namespace hearth::checkpoint
