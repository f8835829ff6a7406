// A checkpoint's tensors, which stay in their mapped files.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "converter/onnx/given_weights.h"

namespace hearth::checkpoint {

class Tensors {
 public:
  // Fails with kNotFound if the folder lacks its safetensors, or one of its shards.
  static Result<Tensors> Open(const Path& folder);

  // Stands in for files that are not there. It has no names, and gives any tensor without its
  // bytes.
  static Tensors Absent(Error cause);

  std::vector<Path> Files() const { return given_.Files(); }
  bool Has(std::string_view name) const { return given_.tensors().contains(name); }

  // The first of `prefixes` that has a tensor `name`, or else the first.
  std::string FindPrefix(std::initializer_list<std::string_view> prefixes,
                         std::string_view name) const;

  // A tensor that is missing, or not as wanted, comes without its bytes, and fails Finish.
  Constant Take(const std::string& name, const Shape& shape);

  // Lets every tensor go unused whose name has `part` at its start, or after a dot. Returns whether
  // there is one.
  bool Leave(std::string_view part);

  // Reports the first tensor that Take could not give, or else one that was not used.
  Status Finish() const;

 private:
  Result<Constant> Find(const std::string& name, const Shape& shape) const;

  GivenWeights given_;
  std::optional<Error> absence_;
  std::optional<Error> error_;
  std::set<std::string, std::less<>> used_;
};

}  // namespace hearth::checkpoint
