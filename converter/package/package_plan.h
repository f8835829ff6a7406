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
  // With `shares`, equal weights are stored once, in the format chosen by the first graph that has
  // them.
  explicit PackagePlan(bool shares) : shares_(shares) {}

  // Returns the graph's index.
  Result<int> Add(const Graph& graph, GraphKind kind, std::string name);

  PackageDescription& description() { return description_; }

  // The source matrix of a tensor that is stored in panels, or null for any other tensor.
  const Matrix* MatrixOf(int tensor) const { return sources_[tensor].value.matrix.get(); }
  // For a tensor that is stored in panels. An unset format means float32.
  void SetFormat(int tensor, const std::optional<QuantizedFormat>& format);

  // Fills in a tensor's bytes.
  using PackedBytes = std::function<Status(std::span<std::byte> out)>;
  // `packed` is in the tensor's present format, and is dropped if that is set again.
  void SetPacked(int tensor, PackedBytes packed) { sources_[tensor].packed = std::move(packed); }

  // As in InputStatistics.
  std::span<const float> InputSquares(int tensor) const { return sources_[tensor].input_squares; }
  void AddInputSquares(int tensor, std::span<const float> squares);

  // `progress` is called with the bytes of weights written so far. `path` changes only when the
  // returned file is committed.
  Result<AtomicFile> Write(const Path& path, const OpContext& context,
                           const std::function<void(uint64_t)>& progress);

 private:
  struct Source {
    Value value;
    bool fused;
    std::optional<int> scale_exponent;  // Unset until the weights have been read.
    std::vector<float> input_squares;
    PackedBytes packed;  // May be empty.
  };

  // Updates the nodes to match their matrices' formats and scale exponents.
  void DescribeMatrices();

  bool shares_;
  PackageDescription description_;
  std::vector<Source> sources_;  // For each tensor.
  std::map<std::tuple<bool, ElementType, Shape, ContentHash>, int> tensors_;
};

}  // namespace hearth
