#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "converter/checkpoint/graph_builder.h"
#include "converter/checkpoint/graphs.h"

namespace hearth::checkpoint {
namespace {

// The row or column of the table of positions that each patch along an edge takes. transformers
// looks it up among boundaries in float32, so for some sizes a patch takes its neighbour's.
std::vector<int64_t> PositionsAlongEdge(int patches) {
  std::vector<float> boundaries;
  const double step = 1.0 / patches;
  for (int at = 0; at + 1 < patches; ++at)
    boundaries.push_back(static_cast<float>(step + at * step));
  std::vector<int64_t> positions;
  for (int at = 0; at < patches; ++at) {
    const float fraction = static_cast<float>(at) * (1.0F / static_cast<float>(patches));
    positions.push_back(std::ranges::upper_bound(boundaries, fraction) - boundaries.begin());
  }
  return positions;
}

class VisionWriter {
 public:
  VisionWriter(const VisionEncoder& model, Tensors& tensors)
      : model_(model), graph_(tensors), edge_(model.image_size / model.patch_size) {}

  Graph Write(int text_width) && {
    const Module root = Module{"", "/"} / "model", tower = root / "vision_model";
    const ValueId pixels = graph_.Input("pixel_values", ElementType::kFloat32,
                                        {1, 3, model_.image_size, model_.image_size}, "");
    ValueId x = Patches(tower / "embeddings", pixels);
    for (int layer = 0; layer < model_.layers; ++layer)
      x = WriteLayer(tower / fmt::format("encoder.layers.{}", layer), x);
    x = Connect(root / "connector", Norm(tower / "post_layernorm", x), text_width);
    graph_.Output("image_features", x);
    return std::move(graph_).Finish();
  }

 private:
  ValueId Reshape(const Module& module, ValueId x, Shape shape) {
    return graph_.Emit(module, "Reshape", {x, graph_.Ints(std::move(shape))});
  }
  ValueId Transpose(const Module& module, ValueId x, Shape order) {
    return graph_.Emit(module, "Transpose", {x}, {{"perm", std::move(order)}});
  }

  ValueId Patches(const Module& module, ValueId pixels) {
    const Module convolution = module / "patch_embedding";
    const int64_t size = model_.patch_size;
    ValueId x =
        graph_.Emit(convolution, "Conv",
                    {pixels, graph_.Weight(convolution, "weight", {model_.hidden, 3, size, size}),
                     graph_.Weight(convolution, "bias", {model_.hidden})},
                    {{"strides", Shape{size, size}}});
    x = Transpose(module, Reshape(module, x, {1, model_.hidden, -1}), {0, 2, 1});
    const std::vector<int64_t> along = PositionsAlongEdge(edge_);
    std::vector<int64_t> positions;
    for (const int64_t row : along) {
      for (const int64_t column : along) positions.push_back(row * edge_ + column);
    }
    const ValueId ids = graph_.Ints(std::move(positions));
    return graph_.Emit(
        module, "Add",
        {x, graph_.Embed(module / "position_embedding", ids, edge_ * edge_, model_.hidden)});
  }

  ValueId Norm(const Module& module, ValueId x) {
    return graph_.Emit(module, "LayerNormalization",
                       {x, graph_.Weight(module, "weight", {model_.hidden}),
                        graph_.Weight(module, "bias", {model_.hidden})},
                       {{"epsilon", FloatAttribute(static_cast<float>(model_.epsilon))}});
  }

  // It is spelled out, as FuseAttention finds it.
  ValueId Attention(const Module& module, ValueId x) {
    const int width = model_.hidden, size = width / model_.heads;
    const auto heads = [&](std::string_view name, Shape order) {
      const ValueId y = graph_.Linear(module / name, x, width, width, /*has_bias=*/true);
      return Transpose(module, Reshape(module, y, {1, -1, model_.heads, size}), std::move(order));
    };
    ValueId y = graph_.Emit(module, "MatMul",
                            {heads("q_proj", {0, 2, 1, 3}), heads("k_proj", {0, 2, 3, 1})});
    y = graph_.Emit(module, "Mul", {y, graph_.Float(1 / std::sqrt(size))});
    y = graph_.Emit(module, "MatMul",
                    {graph_.Emit(module, "Softmax", {y}), heads("v_proj", {0, 2, 1, 3})});
    y = Reshape(module, Transpose(module, y, {0, 2, 1, 3}), {1, -1, width});
    return graph_.Linear(module / "out_proj", y, width, width, /*has_bias=*/true);
  }

  ValueId WriteLayer(const Module& layer, ValueId x) {
    x = graph_.Emit(layer, "Add",
                    {x, Attention(layer / "self_attn", Norm(layer / "layer_norm1", x))});
    ValueId y = Norm(layer / "layer_norm2", x);
    y = graph_.Linear(layer / "mlp.fc1", y, model_.hidden, model_.feed_forward, /*has_bias=*/true);
    y = graph_.Activate(layer / "mlp", y, model_.activation);
    y = graph_.Linear(layer / "mlp.fc2", y, model_.feed_forward, model_.hidden, /*has_bias=*/true);
    return graph_.Emit(layer, "Add", {x, y});
  }

  // Joins each square of patches into one row, and projects that to the decoder's width.
  ValueId Connect(const Module& module, ValueId x, int text_width) {
    const int merged = model_.merged_patches, width = merged * merged * model_.hidden;
    x = Reshape(module, x, {edge_ / merged, merged, edge_ / merged, -1});
    x = Reshape(module, Transpose(module, x, {0, 2, 1, 3}), {1, -1, width});
    return graph_.Linear(module / "modality_projection.proj", x, width, text_width,
                         /*has_bias=*/false);
  }

  const VisionEncoder& model_;
  GraphBuilder graph_;
  const int edge_;  // In patches.
};

}  // namespace

Graph VisionGraph(const VisionEncoder& model, int text_width, Tensors& tensors) {
  return VisionWriter(model, tensors).Write(text_width);
}

}  // namespace hearth::checkpoint
