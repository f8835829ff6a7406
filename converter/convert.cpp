#include "converter/convert.h"

#include <algorithm>

#include "converter/compile.h"
#include "converter/describe.h"
#include "converter/model_config.h"
#include "converter/model_files.h"
#include "converter/onnx/import.h"
#include "converter/passes/passes.h"
#include "converter/quantize/pack.h"
#include "converter/text/compile_text.h"
#include "engine/ops/operators.h"
#include "engine/package/package_writer.h"
#include "engine/runtime/graph_run.h"
#include "engine/runtime/program.h"
#include "engine/runtime/state_layout.h"

namespace hearth {
namespace {

Status FixInputShape(Graph& graph, const std::string& name, Shape shape) {
  const auto found = std::find_if(graph.inputs.begin(), graph.inputs.end(),
                                  [&](ValueId id) { return graph.values[id].name == name; });
  HEARTH_REQUIRE(found != graph.inputs.end(),
                 "--input-shape names {}, which is no input of the graph", name);
  Value& input = graph.values[*found];
  const Shape declared = input.shape.value_or(shape);
  bool fits = declared.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    if (shape[axis] == kOpenDimension) shape[axis] = declared[axis];
    fits = declared[axis] == kOpenDimension || declared[axis] == shape[axis];
  }
  HEARTH_REQUIRE(fits, "--input-shape {} does not fit input {}, which is {}", Describe(shape), name,
                 Describe(ValueInfo{input.type, input.shape}));
  for (const ValueId id : graph.inputs) {
    Value& other = graph.values[id];
    for (size_t axis = 0; axis < other.axis_names.size(); ++axis) {
      const auto same =
          std::find(input.axis_names.begin(), input.axis_names.end(), other.axis_names[axis]);
      if (same == input.axis_names.end() || same->empty() || (*other.shape)[axis] != kOpenDimension)
        continue;
      (*other.shape)[axis] = shape[same - input.axis_names.begin()];
    }
  }
  input.shape = std::move(shape);
  return {};
}

GenerationDefaults DefaultsFor(int vocabulary, GenerationDefaults defaults,
                               const std::optional<CompiledText>& text) {
  std::vector<TokenId>& ends = defaults.end_tokens;
  if (text) ends.insert(ends.end(), text->end_tokens.begin(), text->end_tokens.end());
  std::erase_if(ends, [&](TokenId id) { return id >= vocabulary; });
  std::sort(ends.begin(), ends.end());
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return defaults;
}

void SetRoles(std::span<const Role> roles, std::span<Port> ports) {
  for (size_t index = 0; index < ports.size(); ++index) ports[index].role = roles[index];
}

Status WriteTensor(const Value& value, const TensorInfo& tensor, bool fused,
                   const OpContext& context, std::span<std::byte> out) {
  if (value.matrix) {
    const Status packed = PackMatrix(*value.matrix, value.format, *context.threads, out);
    // An infinity may be meant in any graph but a decoder's, and floats hold it.
    return fused || value.format ? packed : Status();
  }
  HEARTH_ASSIGN(const Constant constant, value.constant->HeldLike(tensor.type));
  HEARTH_ASSIGN(const Tensor elements, constant.ToTensor(TensorMemory()));
  std::copy_n(elements.data(), out.size(), out.data());
  return {};
}

class Conversion {
 public:
  explicit Conversion(const ConvertOptions& options) : options_(options) {}

  Report Run() {
    const std::pair<std::string_view, Status (Conversion::*)()> steps[] = {
        {stage::kImport, &Conversion::Import},
        {stage::kImport, &Conversion::CompileGraph},
        {stage::kPackage, &Conversion::DescribePackage},
        {stage::kPackage, &Conversion::Write},
        {stage::kVerify, &Conversion::VerifyWritten},
        {stage::kPackage, &Conversion::Commit}};
    for (const auto& [stage, step] : steps) {
      if (const Status done = (this->*step)(); !done) {
        report_.problems.push_back({.stage = stage, .reason = done.error().message});
      }
      if (!report_.ok()) break;
    }
    report_.files = graph_.files;
    report_.files.insert(report_.files.end(),
                         {options_.source, files_.graph, options_.output.value_or("")});
    return std::move(report_);
  }

 private:
  Status Import() {
    for (const Path& library : options_.operator_libraries)
      HEARTH_TRY(operators_.LoadLibrary(library));
    HEARTH_ASSIGN(files_, FindModelFiles(options_.source, options_.weights.paths));
    HEARTH_ASSIGN(graph_, ImportOnnx(files_.graph, {files_.weights, options_.weights.bindings}));
    for (const auto& [name, shape] : options_.input_shapes)
      HEARTH_TRY(FixInputShape(graph_, name, shape));
    HEARTH_TRY(FoldBranches(graph_));
    report_.nodes = graph_.source_nodes;
    return {};
  }

  Status CompileGraph() {
    // A broken one matters only if the graph turns out to be a decoder.
    config_ = ReadModelConfig(files_.folders);
    const CompileOptions options{operators_, context_, options_.quantization,
                                 options_.output.has_value(), config_.value_or(ModelConfig())};
    HEARTH_ASSIGN(Compiled compiled, Compile(graph_, options, report_));
    graph_ = std::move(compiled.graph);
    generic_decoder_ = std::move(compiled.generic_decoder);
    if (options_.verify) original_ = std::move(compiled.reference);
    return {};
  }

  Status DescribeGeneration(int vocabulary, KvType kv_type) {
    PackageDescription& description = described_.description;
    HEARTH_ASSIGN(text_, CompileText(files_.folders));
    HEARTH_ASSIGN(const ModelConfig config, config_);
    description.generation = {report_.context_length, kv_type,
                              DefaultsFor(vocabulary, config.defaults, text_)};
    if (text_) {
      description.text = text_->bytes;
      report_.warnings.insert(report_.warnings.end(), text_->warnings.begin(),
                              text_->warnings.end());
    } else {
      report_.warnings.push_back(
          fmt::format("there is no tokenizer.json in {} or the folder above, so the package takes "
                      "only token ids",
                      files_.folders[0].string()));
    }
    return {};
  }

  Status DescribeFusedDecoder() {
    const KvType kv_type =
        options_.quantization == Quantization::kF32 ? KvType::kF32 : KvType::kF16;
    HEARTH_TRY(DescribeGeneration(graph_.values[graph_.outputs[0]].rows->width, kv_type));
    HEARTH_ASSIGN(const Program program, Program::Build(described_.description, nullptr));
    report_.kv_bytes_per_token = program.page_bytes[static_cast<int>(kv_type)] / kPageTokens;
    return {};
  }

  Status DescribeGenericDecoder(const GenericDecoder& decoder) {
    PackageDescription& description = described_.description;
    HEARTH_TRY(DescribeGeneration(decoder.vocabulary_size, KvType::kF32));
    description.generation->vocabulary_size = decoder.vocabulary_size;
    description.generation->states = decoder.states;
    SetRoles(decoder.inputs, description.graphs[0].inputs);
    SetRoles(decoder.outputs, description.graphs[0].outputs);
    HEARTH_ASSIGN(const StateLayout layout, StateLayout::Of(decoder.states));
    report_.kv_bytes_per_token = layout.empty() ? 0 : layout.page_bytes() / kPageTokens;
    return {};
  }

  // What the engine would refuse is refused here, before the slow part.
  Status DescribePackage() {
    described_ = DescribeGraph(graph_, report_.fused ? GraphKind::kRows : GraphKind::kTensors);
    const GraphInfo& graph = described_.description.graphs[0];
    if (report_.fused) {
      HEARTH_TRY(DescribeFusedDecoder());
    } else {
      if (generic_decoder_) HEARTH_TRY(DescribeGenericDecoder(*generic_decoder_));
      HEARTH_TRY(TensorProgram::Build(graph, operators_, nullptr));
      for (const Port& port : graph.inputs) {
        report_.inputs.emplace_back(port.name, Describe(graph.values[port.value]));
      }
    }
    report_.parts = FindParts(graph_);
    report_.package_bytes = PackageBytes(described_.description);
    return {};
  }

  Status Write() {
    if (!options_.output) return {};
    HEARTH_TRY(CheckSpares(graph_.files, *options_.output));
    double done = 0;
    const auto produce = [&](int tensor, std::span<std::byte> out) {
      if (options_.progress) options_.progress(done / static_cast<double>(report_.package_bytes));
      done += static_cast<double>(out.size());
      return WriteTensor(graph_.values[described_.sources[tensor]],
                         described_.description.tensors[tensor], report_.fused, context_, out);
    };
    HEARTH_ASSIGN(AtomicFile file, WritePackage(*options_.output, described_.description, produce));
    written_.emplace(std::move(file));
    return {};
  }

  Status VerifyWritten() {
    if (!options_.verify || !written_) return {};
    const OpContext fastest{&SupportedKernelSets().front(), &threads_, context_.memory};
    return VerifyPackage(original_, written_->DescriptorPath(), operators_, fastest,
                         *options_.verify, report_);
  }

  Status Commit() { return written_ ? written_->Commit() : Status(); }

  const ConvertOptions& options_;
  ThreadPool threads_{AvailableCpus()};
  // Folded constants must not depend on the CPU that converts.
  const OpContext context_{&SupportedKernelSets().back(), &threads_, TensorMemory()};
  OperatorSet operators_;
  ModelFiles files_;
  Result<ModelConfig> config_;
  Graph original_;
  Graph graph_;
  std::optional<GenericDecoder> generic_decoder_;
  std::optional<CompiledText> text_;
  DescribedGraph described_;
  std::optional<AtomicFile> written_;
  Report report_;
};

}  // namespace

Status CheckSpares(std::span<const Path> files, const Path& output) {
  std::error_code ignored;
  for (const Path& input : files) {
    if (std::filesystem::equivalent(input, output, ignored)) {
      return Fail(ErrorCode::kInvalidArgument, "the output would replace {}", input.string());
    }
  }
  return {};
}

Report Convert(const ConvertOptions& options) { return Conversion(options).Run(); }

}  // namespace hearth
