#include "converter/convert.h"

#include <algorithm>
#include <cstring>

#include "converter/describe.h"
#include "converter/model_config.h"
#include "converter/model_files.h"
#include "converter/onnx/import.h"
#include "converter/passes/passes.h"
#include "converter/quantize/pack.h"
#include "converter/text/compile_text.h"
#include "engine/ops/operators.h"
#include "engine/package/package_writer.h"
#include "engine/runtime/program.h"

namespace hearth {
namespace {

// For a model with no rotary table and no configuration file to say otherwise.
constexpr int kDefaultContextLength = 4096;

Result<Graph> CompileGraph(const Path& path, const ConvertOptions& options) {
  HEARTH_ASSIGN(Graph graph, ImportOnnx(path, options.weights));
  for (const auto pass : {FoldConstants, LiftDecoder, SplitProducts, FuseActivations,
                          KeepSampledRows, ShareMatrices}) {
    HEARTH_TRY(pass(graph));
  }
  ChooseFormats(graph, options.quantization);
  HEARTH_TRY(MergeProducts(graph));
  return graph;
}

int ContextLength(const Graph& graph, std::optional<int> length) {
  for (const Node& node : graph.nodes) {
    if (node.op != op::kRotary) continue;
    length = static_cast<int>(std::min<int64_t>(length.value_or(kMaxContextLength),
                                                graph.values[node.inputs[1]].constant->shape[0]));
  }
  return length.value_or(kDefaultContextLength);
}

Result<GenerationInfo> DescribeGeneration(const Graph& graph, const ModelFiles& files,
                                          const std::optional<CompiledText>& text,
                                          Quantization quantization) {
  HEARTH_ASSIGN(ModelConfig config, ReadModelConfig(files.folders));
  std::vector<TokenId>& ends = config.defaults.end_tokens;
  if (text) ends.insert(ends.end(), text->end_tokens.begin(), text->end_tokens.end());
  const int vocabulary = graph.values[graph.outputs[0]].rows->width;
  std::erase_if(ends, [&](TokenId id) { return id >= vocabulary; });
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return GenerationInfo{ContextLength(graph, config.context_length),
                        quantization == Quantization::kF32 ? KvType::kF32 : KvType::kF16,
                        std::move(config.defaults)};
}

Status Write(const Graph& graph, const DescribedGraph& described, const ConvertOptions& options) {
  double total = 0;
  for (const TensorInfo& tensor : described.description.tensors) {
    total += static_cast<double>(tensor.bytes());
  }
  double done = 0;
  ThreadPool threads(AvailableCpus());
  return WritePackage(options.output, described.description,
                      [&](int tensor, std::span<std::byte> out) -> Status {
                        if (options.progress) options.progress(done / total);
                        done += static_cast<double>(out.size());
                        const Value& value = graph.values[described.sources[tensor]];
                        if (value.matrix)
                          return PackMatrix(*value.matrix, value.format, threads, out);
                        std::memcpy(out.data(), value.constant->Floats().data(), out.size());
                        return {};
                      });
}

Status CheckOutput(const Graph& graph, const Path& output) {
  std::error_code ignored;
  for (const Path& input : graph.files) {
    if (std::filesystem::equivalent(input, output, ignored)) {
      return Fail(ErrorCode::kInvalidArgument, "the output would replace {}", input.string());
    }
  }
  return {};
}

}  // namespace

Result<Conversion> Convert(const ConvertOptions& options) {
  HEARTH_ASSIGN(const ModelFiles files, FindModelFiles(options.source, options.weights));
  HEARTH_ASSIGN(const Graph graph, CompileGraph(files.graph, options));
  HEARTH_TRY(CheckOutput(graph, options.output));
  HEARTH_ASSIGN(const std::optional<CompiledText> text, CompileText(files.folders));

  Conversion conversion;
  DescribedGraph described = DescribeDecoder(graph);
  PackageDescription& description = described.description;
  HEARTH_ASSIGN(description.generation,
                DescribeGeneration(graph, files, text, options.quantization));
  if (text) {
    description.text = text->bytes;
    conversion.warnings = text->warnings;
  } else {
    conversion.warnings.push_back(fmt::format(
        "there is no tokenizer.json in {} or the folder above, so the package takes only token ids",
        files.folders[0].string()));
  }
  // What the engine would refuse is refused now, before the slow part.
  HEARTH_TRY(Program::Build(description, nullptr));
  HEARTH_TRY(Write(graph, described, options));
  return conversion;
}

}  // namespace hearth
