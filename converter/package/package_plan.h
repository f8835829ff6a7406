// The graphs of a package, and where each tensor's weights will come from.
#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "converter/graph/graph.h"
#include "engine/generic/ops/op_call.h"
#include "engine/package/header.h"

namespace hearth {

class PackagePlan {
 public:
  // With `shares`, weights that are equal are stored once, in the format of their first graph.
  explicit PackagePlan(bool shares) : shares_(shares) {}

  // Gives the graph's index.
  Result<int> Add(const Graph& graph, GraphKind kind, std::string name);

  PackageDescription& description() { return description_; }

  // The source of a tensor in panels, or null.
  const Matrix* MatrixOf(int tensor) const { return sources_[tensor].value.matrix.get(); }
  // For a tensor in panels. Without a format it is float32.
  void SetFormat(int tensor, const std::optional<QuantizedFormat>& format);

  // `progress` hears how many bytes of weights are done. `path` changes only on a commit.
  Result<AtomicFile> Write(const Path& path, const OpContext& context,
                           const std::function<void(uint64_t)>& progress);

 private:
  struct Source {
    Value value;
    bool fused;
    std::optional<int> scale_exponent;  // Unset until the weights have been read.
  };

  // Brings the nodes in line with their matrices' formats and exponents.
  void DescribeMatrices();

  bool shares_;
  PackageDescription description_;
  std::vector<Source> sources_;  // For each tensor.
  std::map<std::tuple<bool, ElementType, Shape, ContentHash>, int> tensors_;
};

}  // namespace hearth
