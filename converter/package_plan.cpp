#include "converter/package_plan.h"

#include <algorithm>

#include "converter/describe.h"
#include "converter/quantize/pack.h"
#include "engine/package/content_hasher.h"
#include "engine/package/package_writer.h"

namespace hearth {
namespace {

Result<Tensor> ElementsOf(const Constant& constant, ElementType type) {
  HEARTH_ASSIGN(const Constant held, constant.HeldLike(type));
  return held.ToTensor(TensorMemory());
}

// One that is absent is known only by its name.
Result<ContentHash> HashOf(const Value& value, const TensorInfo& tensor) {
  ContentHasher hasher;
  if (value.matrix ? value.matrix->absent() : value.constant->absence.has_value()) {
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
      if (!added) continue;
    }
    description_.tensors.push_back(tensor);
    sources_.push_back({value, kind == GraphKind::kRows});
  }
  return static_cast<int>(description_.graphs.size()) - 1;
}

Result<AtomicFile> PackagePlan::Write(const Path& path, const OpContext& context,
                                      const std::function<void(uint64_t)>& progress) const {
  uint64_t done = 0;
  return WritePackage(path, description_, [&](int index, std::span<std::byte> out) -> Status {
    progress(done);
    done += out.size();
    const auto& [value, fused] = sources_[index];
    if (value.matrix) {
      const Status packed = PackMatrix(*value.matrix, value.format, *context.threads, out);
      // An infinity may be meant in any graph but a decoder's, and floats hold it.
      return fused || value.format ? packed : Status();
    }
    HEARTH_ASSIGN(const Tensor elements,
                  ElementsOf(*value.constant, description_.tensors[index].type));
    std::copy_n(elements.data(), out.size(), out.data());
    return {};
  });
}

}  // namespace hearth
