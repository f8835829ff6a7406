#include "converter/package/package_plan.h"

#include <algorithm>
#include <utility>

#include "converter/graph/describe.h"
#include "converter/quantize/formats.h"
#include "converter/quantize/pack.h"
#include "converter/quantize/scale_range.h"
#include "engine/matmul/matrix_attributes.h"
#include "engine/package/content_hasher.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package_writer.h"

namespace hearth {
namespace {

Result<Tensor> ElementsOf(const Constant& constant, ElementType type) {
  HEARTH_ASSIGN(const Constant held, constant.HeldLike(type));
  return held.ToTensor(TensorMemory());
}

// A weight whose bytes are missing is hashed by its name.
Result<ContentHash> HashOf(const Value& value, const TensorInfo& tensor) {
  ContentHasher hasher;
  if (value.matrix ? value.matrix->absent() : value.constant->load_error.has_value()) {
    const std::string& name = value.matrix ? value.matrix->name() : value.constant->name;
    hasher.Add(std::as_bytes(std::span(name)));
  } else if (value.matrix) {
    std::vector<float> rows;
    for (int first = 0; first < value.matrix->rows(); first += kPanelRows) {
      const int count = std::min(kPanelRows, value.matrix->rows() - first);
      rows.resize(static_cast<size_t>(count) * value.matrix->columns());
      value.matrix->ReadRows(first, count, rows.data());
      hasher.Add(std::as_bytes(std::span(rows)));
    }
  } else {
    HEARTH_ASSIGN(const Tensor elements, ElementsOf(*value.constant, tensor.type));
    hasher.Add({elements.data(), elements.bytes()});
  }
  return hasher.Digest();
}

// Omitting an all-zero attribute lets an older Hearth, which does not know it, load the package.
void SetUnlessZeros(NodeInfo& node, std::string_view attribute, std::vector<int64_t> list) {
  if (std::ranges::count(list, 0) == std::ssize(list)) {
    node.attributes.erase(std::string(attribute));
  } else {
    node.attributes[std::string(attribute)] = std::move(list);
  }
}

}  // namespace

Result<int> PackagePlan::Add(const Graph& graph, GraphKind kind, std::string name) {
  DescribedGraph described = DescribeGraph(graph, kind);
  GraphInfo& info = description_.graphs.emplace_back(std::move(described.graph));
  info.name = std::move(name);
  for (ValueInfo& constant : info.values) {
    if (constant.tensor == kNone) continue;
    const TensorInfo& tensor = described.tensors[constant.tensor];
    const Value& value = graph.values[described.sources[constant.tensor]];
    constant.tensor = static_cast<int>(sources_.size());
    if (shares_) {
      HEARTH_ASSIGN(const ContentHash hash, HashOf(value, tensor));
      const auto [entry, added] =
          tensors_.try_emplace({tensor.panels, tensor.type, tensor.shape, hash}, constant.tensor);
      constant.tensor = entry->second;
      if (!added) {
        std::optional<QuantizedFormat>& format = description_.tensors[entry->second].quantized;
        if (format && value.matrix->float_activations()) format = WithFloatActivations(*format);
        continue;
      }
    }
    description_.tensors.push_back(tensor);
    sources_.push_back({value, kind == GraphKind::kFused});
  }
  DescribeMatrices();
  return static_cast<int>(description_.graphs.size()) - 1;
}

void PackagePlan::SetFormat(int tensor, const std::optional<QuantizedFormat>& format) {
  description_.tensors[tensor].quantized = format;
  sources_[tensor].scale_exponent.reset();
  sources_[tensor].packed = {};
}

void PackagePlan::AddInputSquares(int tensor, std::span<const float> squares) {
  std::vector<float>& sums = sources_[tensor].input_squares;
  sums.resize(std::max(sums.size(), squares.size()));
  std::ranges::transform(squares, sums, sums.begin(), std::plus());
}

void PackagePlan::DescribeMatrices() {
  for (GraphInfo& graph : description_.graphs) {
    for (NodeInfo& node : graph.nodes) {
      if (!node.op.starts_with("hearth.")) continue;
      std::vector<int64_t> floats(node.inputs.size()), exponents(node.inputs.size());
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        const int tensor =
            node.inputs[input] != kNone ? graph.values[node.inputs[input]].tensor : kNone;
        if (tensor == kNone || !description_.tensors[tensor].quantized) continue;
        floats[input] = description_.tensors[tensor].quantized->float_activations ? 1 : 0;
        exponents[input] = sources_[tensor].scale_exponent.value_or(0);
      }
      SetUnlessZeros(node, kFloatActivations, std::move(floats));
      SetUnlessZeros(node, kScaleExponents, std::move(exponents));
    }
  }
}

Result<AtomicFile> PackagePlan::Write(const Path& path, const OpContext& context,
                                      const std::function<void(uint64_t)>& progress) {
  for (size_t index = 0; index < sources_.size(); ++index) {
    Source& source = sources_[index];
    const std::optional<QuantizedFormat>& format = description_.tensors[index].quantized;
    if (!format || source.scale_exponent) continue;
    source.scale_exponent = ChooseScaleExponent(*source.value.matrix, *format, *context.threads);
  }
  DescribeMatrices();
  uint64_t done = 0;
  return WritePackage(path, description_, [&](int index, std::span<std::byte> out) -> Status {
    progress(done);
    done += out.size();
    const auto& [value, fused, exponent, input_squares, calibrated] = sources_[index];
    if (calibrated) return calibrated(out);
    const std::optional<QuantizedFormat>& format = description_.tensors[index].quantized;
    if (value.matrix) {
      const Status packed = PackMatrix(*value.matrix, format, *context.threads, out,
                                       exponent.value_or(0), {input_squares});
      // An infinity may be meant in any graph but a decoder's, and floats hold it.
      return fused || format ? packed : Status();
    }
    HEARTH_ASSIGN(const Tensor elements,
                  ElementsOf(*value.constant, description_.tensors[index].type));
    std::copy_n(elements.data(), out.size(), out.data());
    return {};
  });
}

}  // namespace hearth
