// Every constant and node is made in a statement of its own, or within braces. The order in which
// a call's arguments are evaluated varies by compiler, and the package's bytes must not.
#include <fmt/format.h>

#include <cmath>

#include "converter/checkpoint/graph_builder.h"
#include "converter/checkpoint/graphs.h"

namespace hearth::checkpoint {
namespace {

class DecoderWriter {
 public:
  DecoderWriter(const Decoder& model, bool embeds, Tensors& tensors)
      : model_(model),
        embeds_(embeds),
        graph_(tensors),
        root_{tensors.FindPrefix({"model.", "model.language_model.", "model.text_model.",
                                  "language_model.model.", ""},
                                 fmt::format("{}.weight", model.names.final_norm)),
              "/model/"} {}

  Graph Write() && {
    const Module embeddings = root_ / "embed_tokens", head = FindHead();
    // Of two tied tensors, a checkpoint may keep either.
    const auto either = [&](const Module& wanted, const Module& other) {
      const bool is_stored = graph_.tensors().Has(wanted.tensors + "weight");
      return graph_.Weight(is_stored || !model_.tied ? wanted : other, "weight",
                           {model_.vocabulary, model_.hidden});
    };
    const bool has_head = graph_.tensors().Has(head.tensors + "weight");
    const ValueId ids = TokenInput("input_ids", "sequence_length");
    ValueId x =
        graph_.Emit(embeddings, "Gather", {either(embeddings, has_head ? head : embeddings), ids});
    x = Scale(embeddings, x, model_.embedding_scale);
    for (int layer = 0; layer < std::ssize(model_.layers); ++layer) x = WriteLayer(layer, x);
    x = Norm(root_, model_.names.final_norm, x, model_.hidden);
    if (embeds_) {
      graph_.tensors().Leave(head.tensors);
      graph_.Output("last_hidden_state", x);
    } else {
      graph_.Output("logits",
                    FinishLogits(head, graph_.Product(head, x, either(head, embeddings))));
    }
    for (auto& [name, value] : presents_) graph_.Output(std::move(name), value);
    // Older versions of transformers saved this buffer, which they compute from config.json.
    graph_.tensors().Leave("rotary_emb.inv_freq");
    return std::move(graph_).Finish();
  }

 private:
  struct Angles {
    ValueId cos;
    ValueId sin;
  };

  Module FindHead() {
    return Module{graph_.tensors().FindPrefix({"", "language_model."}, "lm_head.weight"), "/"} /
           "lm_head";
  }

  ValueId FinishLogits(const Module& head, ValueId x) {
    if (model_.logit_divisor != 1)
      x = graph_.Emit(head, "Div", {x, graph_.Float(model_.logit_divisor)});
    if (model_.logit_cap == 0) return x;
    x = graph_.Emit(head, "Div", {x, graph_.Float(model_.logit_cap)});
    return Scale(head, graph_.Emit(head, "Tanh", {x}), model_.logit_cap);
  }

  ValueId WriteLayer(int index, ValueId x) {
    const Module layer = root_ / fmt::format("layers.{}", index);
    const ModuleNames& names = model_.names;
    ValueId y = Norm(layer, names.mixer_norm, x, model_.hidden);
    switch (model_.layers[index].mixer) {
      case Mixer::kAttention: y = Attention(layer / "self_attn", index, y); break;
      case Mixer::kGatedConvolution: y = GatedConvolution(layer / "conv", index, y); break;
      case Mixer::kGatedDeltaNet: y = GatedDeltaNet(layer / "linear_attn", index, y); break;
    }
    y = Norm(layer, names.after_mixer_norm, y, model_.hidden);
    x = graph_.Emit(layer, "Add", {x, Scale(layer, y, model_.residual_scale)});
    y = FeedForward(layer, Norm(layer, names.feed_forward_norm, x, model_.hidden));
    y = Norm(layer, names.after_feed_forward_norm, y, model_.hidden);
    return graph_.Emit(layer, "Add", {x, Scale(layer, y, model_.residual_scale)});
  }

  ValueId Scale(const Module& module, ValueId x, double factor) {
    return factor == 1 ? x : graph_.Emit(module, "Mul", {x, graph_.Float(factor)});
  }

  // Does nothing if `name` is empty. `x` has `heads` parts of `size`, each normalized alone.
  ValueId Norm(const Module& parent, std::string_view name, ValueId x, int size, int heads = 1) {
    if (name.empty()) return x;
    const Module module = parent / name;
    const ValueId weight = graph_.ChangedWeight(
        module, "weight", size, [&](float stored) { return stored + model_.norm_offset; });
    return RmsNorm(module, x, weight, size, heads, model_.epsilon);
  }

  ValueId RmsNorm(const Module& module, ValueId x, ValueId weight, int size, int heads,
                  double epsilon) {
    if (heads > 1) x = graph_.Emit(module, "Reshape", {x, graph_.Ints({0, 0, heads, size})});
    x = graph_.Emit(module, "RMSNormalization", {x, weight},
                    {{"epsilon", FloatAttribute(static_cast<float>(epsilon))}});
    return heads > 1 ? JoinHeads(module, x, heads * size) : x;
  }

  ValueId JoinHeads(const Module& module, ValueId x, int width) {
    return graph_.Emit(module, "Reshape", {x, graph_.Ints({0, 0, width})});
  }

  ValueId FeedForward(const Module& layer, ValueId x) {
    const int hidden = model_.hidden, width = model_.feed_forward;
    const bool bias = model_.feed_forward_bias;
    const Module block = layer / model_.names.down.substr(0, model_.names.down.find('.'));
    std::vector<ValueId> parts;
    if (model_.packs_products) {
      parts = graph_.Split(block, graph_.Linear(block / "gate_up_proj", x, hidden, 2 * width, bias),
                           {width, width});
    } else {
      parts = {graph_.Linear(layer / model_.names.gate, x, hidden, width, bias),
               graph_.Linear(layer / model_.names.up, x, hidden, width, bias)};
    }
    const ValueId gated =
        graph_.Emit(block, "Mul", {graph_.Activate(block, parts[0], model_.activation), parts[1]});
    return graph_.Linear(layer / model_.names.down, gated, width, hidden, bias);
  }

  // The queries, keys and values, and then the output's gate if there is one.
  std::vector<ValueId> ProjectHeads(const Module& module, ValueId x) {
    const int size = model_.head_size, width = model_.heads * size,
              kv_width = model_.kv_heads * size;
    const auto project = [&](std::string_view name, int outputs) {
      return graph_.Linear(module / name, x, model_.hidden, outputs, model_.qkv_bias);
    };
    if (model_.packs_products) {
      return graph_.Split(module, project("qkv_proj", width + 2 * kv_width),
                          {width, kv_width, kv_width});
    }
    std::vector<ValueId> parts = {project("q_proj", model_.gates_attention ? 2 * width : width),
                                  project("k_proj", kv_width), project("v_proj", kv_width)};
    if (!model_.gates_attention) return parts;
    // Each head's query is followed by its gate.
    const ValueId by_head =
        graph_.Emit(module, "Reshape", {parts[0], graph_.Ints({0, 0, model_.heads, 2 * size})});
    const std::vector<ValueId> halves = graph_.Split(module, by_head, {size, size});
    parts[0] = JoinHeads(module, halves[0], width);
    parts.push_back(JoinHeads(module, halves[1], width));
    return parts;
  }

  ValueId Attention(const Module& module, int index, ValueId x) {
    const std::vector<ValueId> parts = ProjectHeads(module, x);
    const int size = model_.head_size, rotary = model_.layers[index].rotary;
    ValueId query = Norm(module, model_.names.query_norm, parts[0], size, model_.heads);
    ValueId key = Norm(module, model_.names.key_norm, parts[1], size, model_.kv_heads);
    if (rotary != kNone) {
      query = Rotate(module, query, model_.heads, rotary);
      key = Rotate(module, key, model_.kv_heads, rotary);
    }
    ValueId y = Attend(module, index, {query, key, parts[2]});
    if (model_.gates_attention)
      y = graph_.Emit(module, "Mul", {y, graph_.Emit(module, "Sigmoid", {parts[3]})});
    return graph_.Linear(module / model_.names.attention_output, y, model_.heads * size,
                         model_.hidden, model_.output_bias);
  }

  ValueId Attend(const Module& module, int index, std::vector<ValueId> inputs) {
    const int stated = model_.layers[index].window, window = stated < model_.context ? stated : 0;
    const double scale = model_.attention_scale.value_or(1 / std::sqrt(model_.head_size));
    Attributes attributes = {{"kv_num_heads", IntAttribute(model_.kv_heads)},
                             {"scale", FloatAttribute(static_cast<float>(scale))}};
    if (embeds_) {
      // Texts are padded at their ends, which no earlier token sees, so there is no mask.
      attributes.insert({{"q_num_heads", IntAttribute(model_.heads)},
                         {"is_causal", IntAttribute(1)},
                         {"left_window_size", IntAttribute(window - 1)}});
      return graph_.Emit(module, "Attention", std::move(inputs), std::move(attributes));
    }
    if (lengths_.empty()) {
      const ValueId mask = TokenInput("attention_mask", "total_sequence_length");
      const ValueId seen = graph_.Emit(root_, "ReduceSum", {mask, graph_.Ints({1})},
                                       {{"keepdims", IntAttribute(0)}});
      lengths_ = {graph_.Emit(root_, "Sub", {seen, graph_.Int(1)}), graph_.Length(root_, mask)};
    }
    const Shape shape = {model_.kv_heads, kOpenDimension, model_.head_size};
    inputs.insert(inputs.end(), {Past(index, "key", shape), Past(index, "value", shape),
                                 lengths_[0], lengths_[1]});
    attributes.insert({{"num_heads", IntAttribute(model_.heads)},
                       {"local_window_size", IntAttribute(window != 0 ? window : -1)}});
    const std::vector<ValueId> outputs = graph_.EmitSeveral(
        module, "com.microsoft.GroupQueryAttention", std::move(inputs), 3, std::move(attributes));
    Present(index, "key", outputs[1]);
    Present(index, "value", outputs[2]);
    return outputs[0];
  }

  ValueId Rotate(const Module& module, ValueId x, int heads, int rotary) {
    const auto [entry, added] = angles_.try_emplace(rotary);
    if (added) entry->second = ComputeAngles(model_.rotaries[rotary]);
    const int64_t pairs = std::ssize(model_.rotaries[rotary].frequencies);
    return graph_.Emit(
        module, "RotaryEmbedding", {x, entry->second.cos, entry->second.sin},
        {{"num_heads", IntAttribute(heads)}, {"rotary_embedding_dim", IntAttribute(2 * pairs)}});
  }

  // The lifter turns these nodes into tables.
  Angles ComputeAngles(const Rotary& rotary) {
    const Module module = root_ / "rotary_emb";
    if (positions_ == kNone) positions_ = TokenInput("position_ids", "sequence_length");
    const Shape shape = {std::ssize(rotary.frequencies)};
    ValueId frequencies = graph_.Floats(shape, rotary.frequencies);
    if (rotary.short_length != 0 && rotary.short_length < model_.context) {
      const ValueId last = graph_.Emit(module, "ReduceMax", {positions_, graph_.Ints({1})});
      const ValueId is_short = graph_.Emit(module, "Less", {last, graph_.Int(rotary.short_length)});
      frequencies = graph_.Emit(module, "Where",
                                {graph_.Emit(module, "Unsqueeze", {is_short, graph_.Ints({2})}),
                                 frequencies, graph_.Floats(shape, rotary.long_frequencies)});
    }
    ValueId angles = graph_.Emit(module, "Cast", {positions_},
                                 {{"to", IntAttribute(static_cast<int>(ElementType::kFloat32))}});
    angles = graph_.Emit(module, "Unsqueeze", {angles, graph_.Ints({2})});
    angles = graph_.Emit(module, "Mul", {angles, frequencies});
    return {Scale(module, graph_.Emit(module, "Cos", {angles}), rotary.amplitude),
            Scale(module, graph_.Emit(module, "Sin", {angles}), rotary.amplitude)};
  }

  // Of each channel alone, over the latest tokens.
  ValueId Convolve(const Module& module, int index, ValueId x, int channels) {
    const Attributes swap = {{"perm", std::vector<int64_t>{0, 2, 1}}};
    const std::vector<ValueId> outputs = graph_.EmitSeveral(
        module, "com.microsoft.CausalConvWithState",
        {graph_.Emit(module, "Transpose", {x}, swap),
         graph_.Weight(module, "weight", {channels, 1, model_.taps}),
         model_.convolution_bias ? graph_.Weight(module, "bias", {channels}) : kNone,
         Past(index, "conv", {channels, model_.taps - 1})},
        2);
    Present(index, "conv", outputs[1]);
    return graph_.Emit(module, "Transpose", {outputs[0]}, swap);
  }

  ValueId GatedConvolution(const Module& module, int index, ValueId x) {
    const int width = model_.hidden;
    const bool bias = model_.convolution_bias;
    const std::vector<ValueId> parts =
        graph_.Split(module, graph_.Linear(module / "in_proj", x, width, 3 * width, bias),
                     {width, width, width});
    ValueId y = graph_.Emit(module, "Mul", {parts[0], parts[2]});
    y = graph_.Emit(module, "Mul", {parts[1], Convolve(module / "conv", index, y, width)});
    return graph_.Linear(module / "out_proj", y, width, width, bias);
  }

  // x / sqrt(sum(x²) + 1e-6) for each head, written as an RMS norm.
  ValueId UnitHeads(const Module& module, ValueId x, int size, int heads) {
    const ValueId weight =
        graph_.Floats({size}, std::vector(size, static_cast<float>(1 / std::sqrt(size))));
    return RmsNorm(module, x, weight, size, heads, 1e-6 / size);
  }

  ValueId GatedDeltaNet(const Module& module, int index, ValueId x) {
    const auto [key_heads, key_size, value_heads, value_size] = model_.delta_net;
    const int keys = key_heads * key_size, values = value_heads * value_size;
    const auto project = [&](std::string_view name, int outputs) {
      return graph_.Linear(module / name, x, model_.hidden, outputs, /*has_bias=*/false);
    };
    const int channels = 2 * keys + values;
    ValueId y = Convolve(module / "conv1d", index, project("in_proj_qkv", channels), channels);
    const std::vector<ValueId> parts =
        graph_.Split(module, graph_.Activate(module, y, model_.activation), {keys, keys, values});
    const std::vector<ValueId> gates = graph_.EmitSeveral(
        module, "com.microsoft.LinearAttentionGate",
        {project("in_proj_a", value_heads), graph_.Weight(module, "dt_bias", {value_heads}),
         graph_.ChangedWeight(module, "A_log", value_heads,
                              [](float log) { return -std::exp(log); }),
         project("in_proj_b", value_heads)},
        2);
    const std::vector<ValueId> outputs = graph_.EmitSeveral(
        module, "com.microsoft.LinearAttention",
        {UnitHeads(module, parts[0], key_size, key_heads),
         UnitHeads(module, parts[1], key_size, key_heads), parts[2],
         Past(index, "recurrent", {value_heads, key_size, value_size}), gates[0], gates[1]},
        2,
        {{"q_num_heads", IntAttribute(key_heads)},
         {"kv_num_heads", IntAttribute(value_heads)},
         {"scale", FloatAttribute(static_cast<float>(1 / std::sqrt(key_size)))},
         {"update_rule", "gated_delta"}});
    Present(index, "recurrent", outputs[1]);
    const Module norm = module / "norm";
    y = graph_.Emit(
        norm, "com.microsoft.GatedRMSNorm",
        {outputs[0], graph_.Weight(norm, "weight", {value_size}), project("in_proj_z", values)},
        {{"epsilon", FloatAttribute(static_cast<float>(model_.epsilon))}});
    return graph_.Linear(module / "out_proj", y, values, model_.hidden, /*has_bias=*/false);
  }

  ValueId TokenInput(std::string name, std::string_view length) {
    return graph_.Input(std::move(name), ElementType::kInt64, Shape(2, kOpenDimension), length);
  }

  // `shape` is that of one sequence.
  ValueId Past(int layer, std::string_view kind, Shape shape) {
    if (embeds_) return kNone;
    shape.insert(shape.begin(), kOpenDimension);
    return graph_.Input(fmt::format("past_key_values.{}.{}", layer, kind), ElementType::kFloat32,
                        std::move(shape), "past_sequence_length");
  }

  void Present(int layer, std::string_view kind, ValueId value) {
    if (!embeds_) presents_.emplace_back(fmt::format("present.{}.{}", layer, kind), value);
  }

  const Decoder& model_;
  const bool embeds_;
  GraphBuilder graph_;
  const Module root_;
  std::vector<std::pair<std::string, ValueId>> presents_;
  // These are made when the first layer needs them.
  ValueId positions_ = kNone;
  std::vector<ValueId> lengths_;  // The last position of each sequence, and the longest length.
  std::map<int, Angles> angles_;
};

}  // namespace

Graph DecoderGraph(const Decoder& model, bool embeds, Tensors& tensors) {
  return DecoderWriter(model, embeds, tensors).Write();
}

}  // namespace hearth::checkpoint
