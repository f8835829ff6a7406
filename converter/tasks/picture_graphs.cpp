#include "converter/tasks/picture_graphs.h"

#include <algorithm>
#include <numeric>

#include "converter/graph/sample_inputs.h"
#include "converter/passes/evaluate.h"
#include "converter/passes/source_program.h"
#include "converter/tasks/encoder_decoder.h"
#include "converter/tasks/picture_files.h"
#include "engine/generic/generic_run.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// Every exporter uses transformers' names for these.
constexpr std::string_view kPixels = "pixel_values";
constexpr std::string_view kEmbeddings = "inputs_embeds";

ValueId InputNamed(const Graph& graph, std::string_view name) {
  const auto found = std::ranges::find(
      graph.inputs, name, [&](ValueId id) -> std::string_view { return graph.values[id].name; });
  return found == graph.inputs.end() ? kNone : *found;
}

bool IsPlainDecoder(const Graph& graph, ValueId embeddings) {
  return std::ranges::none_of(graph.inputs, [&](ValueId id) {
    const Role role = CrossRoleOf(graph, id);
    return id != embeddings &&
           (role == Role::kNamed || graph.values[id].name.starts_with("encoder_"));
  });
}

// The rows of the largest table that the graph looks up, once they are floats. kNone if it has
// none.
ValueId FindLookup(const Graph& graph) {
  ValueId rows = kNone;
  int64_t largest = 0;
  for (const Node& node : graph.nodes) {
    const ValueId from = node.Input(0);
    if (from == kNone) continue;
    const auto& table = graph.values[from].constant;
    const bool converts =
        node.op == "Cast" || node.op == "DequantizeLinear" || node.op == "Identity";
    if (node.op.find("Gather") != std::string::npos && table && table->size() > largest) {
      largest = table->size();
      rows = node.Output(0);
    } else if (converts && from == rows) {
      rows = node.Output(0);
    }
  }
  return rows;
}

// Runs the graph on a text with a picture of two rows in the middle.
Status CheckOnlyMerges(Graph graph, ValueId lookup, TokenId picture,
                       const CompileOptions& options) {
  const ValueId ids = InputFor(graph, Role::kTokens);
  const Value& features = graph.values[graph.inputs[graph.inputs[0] == ids ? 1 : 0]];
  Shape shape = features.shape.value_or(Shape());
  HEARTH_REQUIRE(graph.inputs.size() == 2 && shape.size() >= 2 && shape.back() > 0 &&
                     shape.back() <= kMaxDimension,
                 "its embedding graph takes more than token ids and a picture's rows");
  if (!options.needs_weights) return {};
  const int64_t width = shape.back();
  std::fill(shape.begin(), shape.end() - 1, 1);
  shape.end()[-2] = 2;
  std::vector<float> rows(2 * width);
  std::iota(rows.begin(), rows.end(), 0.0F);
  const int64_t word = picture == 1 ? 2 : 1;
  const NamedTensor inputs[] = {
      {graph.values[ids].name,
       Tensor::Of({1, 4}, std::vector<int64_t>{word, picture, picture, word})},
      {features.name, Tensor::Of(shape, rows)}};
  KeepFirstOutput(graph);
  graph.outputs.push_back(lookup);
  graph.output_names.emplace_back("lookup");
  HEARTH_ASSIGN(const GenericProgram program,
                SourceProgram(graph, options.operators, options.context));
  HEARTH_ASSIGN(const auto outputs, RunGenericProgram(program, options.context, inputs));
  const Tensor &merged = outputs[0].tensor, &looked_up = outputs[1].tensor;
  std::vector<float> expected(4 * width);
  const bool fits = merged.size() == std::ssize(expected) && looked_up.size() == merged.size();
  for (int64_t at = 0; fits && at < merged.size(); ++at)
    expected[at] =
        at >= width && at < 3 * width ? rows[at - width] : static_cast<float>(looked_up.Number(at));
  HEARTH_REQUIRE(
      fits && Compare(merged, Tensor::Of(merged.shape(), expected)).relative_error < 1e-6,
      "its embedding graph does more than look up tokens and put a picture's rows among them");
  return {};
}

Result<std::shared_ptr<const Constant>> Ones(const Value& like) {
  HEARTH_ASSIGN(const Tensor ones,
                MakeSample(like.type, {*like.shape, SampleRule::Fill::kOnes}, 0, TensorMemory()));
  return std::make_shared<const Constant>(Constant::Of(like.name, ones));
}

// `front`'s token input and nodes come before `back`'s, and its output is `back`'s input `joint`.
Graph Joined(Graph front, Graph back, ValueId joint) {
  const auto offset = static_cast<ValueId>(back.values.size());
  const ValueId tokens = InputFor(front, Role::kTokens);
  for (const ValueId id : front.inputs) front.values[id].is_input = id == tokens;
  back.values[joint].is_input = false;
  std::ranges::replace(back.inputs, joint, tokens + offset);
  std::ranges::move(front.values, std::back_inserter(back.values));
  for (Node& node : back.nodes) std::ranges::replace(node.inputs, joint, front.outputs[0] + offset);
  for (Node& node : front.nodes) {
    for (std::vector<ValueId>* ids : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *ids) id += id == kNone ? 0 : offset;
    }
  }
  back.nodes.insert(back.nodes.begin(), front.nodes.begin(), front.nodes.end());
  return back;
}

}  // namespace

std::optional<VisionGraphs> FindVisionGraphs(std::span<const NamedGraph> sources) {
  VisionGraphs found{};
  for (const NamedGraph& source : sources) {
    const Graph& graph = source.graph;
    if (InputNamed(graph, kPixels) != kNone) {
      found.encoder = &source;
    } else if (InputNamed(graph, kEmbeddings) != kNone) {
      found.decoder = &graph;
    } else if (InputFor(graph, Role::kTokens) != kNone) {
      found.embedding = &graph;
    }
  }
  if (found.encoder == nullptr || found.embedding == nullptr ||
      sources.size() != (found.decoder != nullptr ? 3 : 2))
    return std::nullopt;
  if (found.decoder == nullptr) std::swap(found.decoder, found.embedding);
  if (!IsPlainDecoder(*found.decoder, InputNamed(*found.decoder, kEmbeddings))) return std::nullopt;
  return found;
}

Result<TokenDecoder> JoinEmbedding(const VisionGraphs& graphs, std::span<const Path> folders,
                                   const CompileOptions& options) {
  if (graphs.embedding == nullptr) return TokenDecoder{*graphs.decoder};
  Graph embedding = *graphs.embedding;
  HEARTH_REQUIRE(embedding.outputs.size() == 1,
                 "its embedding graph gives the decoder several inputs");
  const ValueId lookup = FindLookup(embedding);
  if (embedding.inputs.size() > 1) {
    HEARTH_REQUIRE(lookup != kNone, "its embedding graph has no table");
    HEARTH_ASSIGN(const TokenId picture, ReadPictureToken(folders));
    HEARTH_TRY(CheckOnlyMerges(embedding, lookup, picture, options));
    embedding.outputs = {lookup};
  }
  Status takes_rows;
  if (embedding.outputs[0] != lookup)
    takes_rows = Fail(ErrorCode::kUnsupported, "its embedding graph does more than look up tokens");
  RemoveDeadNodes(embedding);
  Graph joined =
      Joined(std::move(embedding), *graphs.decoder, InputNamed(*graphs.decoder, kEmbeddings));
  HEARTH_TRY(Verify(joined));
  return TokenDecoder{std::move(joined), std::move(takes_rows)};
}

Result<Graph> ForOneTile(Graph encoder, int tile_size) {
  const ValueId pixels = InputNamed(encoder, kPixels);
  for (const ValueId id : encoder.inputs) {
    Value& input = encoder.values[id];
    const Shape declared = input.shape.value_or(Shape());
    HEARTH_REQUIRE(id == pixels || input.name == "pixel_attention_mask",
                   "its vision encoder's input {} is not implemented", input.name);
    Shape shape = {tile_size, tile_size};
    if (id == pixels) shape.insert(shape.begin(), 3);
    while (shape.size() < declared.size()) shape.insert(shape.begin(), 1);
    HEARTH_REQUIRE(
        std::ranges::equal(declared, shape,
                           [](int64_t given, int64_t wanted) {
                             return given == kOpenDimension || given == wanted;
                           }),
        "its vision encoder's input {} is {}, and the processor's tiles have {} pixels a side",
        input.name, Describe(declared), tile_size);
    input.shape = shape;
    if (id == pixels) continue;
    HEARTH_ASSIGN(input.constant, Ones(input));
    input.is_input = false;
  }
  encoder.inputs = {pixels};
  KeepFirstOutput(encoder);
  return encoder;
}

Status AssumeNoPadding(Graph& encoder, const CompileOptions& options) {
  if (std::ranges::count(encoder.nodes, "NonZero", &Node::op) == 0) return {};
  Graph evaluated = encoder;
  Evaluate(evaluated, options.operators, options.context);
  for (Node& node : encoder.nodes) {
    if (node.op != "NonZero" || node.Input(0) == kNone) continue;
    Value is_tile = evaluated.values[node.inputs[0]];
    if (is_tile.constant || is_tile.shape != Shape{1}) continue;
    HEARTH_ASSIGN(is_tile.constant, Ones(is_tile));
    node.inputs[0] = encoder.Add(std::move(is_tile));
  }
  RemoveDeadNodes(encoder);
  return {};
}

}  // namespace hearth
