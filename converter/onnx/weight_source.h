// Finds the bytes of an ONNX file's tensors: in `--weights`, in external data, or embedded.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "converter/graph/constant.h"
#include "converter/onnx/given_weights.h"
#include "engine/base/result.h"

namespace onnx {
class TensorProto;
}

namespace hearth {

struct WeightOptions {
  std::vector<Path> paths;
  // From the graph's name to a tensor's. With ".T" after it, that tensor is transposed.
  std::map<std::string, std::string, std::less<>> bindings;
};

class WeightSource {
 public:
  // `folder` is the ONNX file's.
  static Result<WeightSource> Open(Path folder, const WeightOptions& options);

  // `owner` keeps `tensor` alive. Only an initializer may come from `--weights`.
  Constant Load(const onnx::TensorProto& tensor, std::shared_ptr<const void> owner,
                bool initializer);

  // The tensor in `--weights` that stands in for an input, if there is one.
  std::optional<Constant> BindInput(const std::string& name, ElementType type,
                                    const std::optional<Shape>& shape);

  // Refuses a binding, or all of `--weights`, that nothing used or asked for.
  Status CheckUsed() const;

  std::vector<Path> OpenedFiles() const;

 private:
  // These take the name, type and shape that the graph declares.
  Result<Constant> Find(const onnx::TensorProto& tensor, Constant wanted, bool initializer);
  Result<Constant> Bind(const Constant& wanted, std::string_view tensor);
  Result<Constant> LoadBin(Constant wanted, const Path& path);
  Result<Constant> LoadExternal(const onnx::TensorProto& tensor, Constant wanted);

  std::optional<std::string> TensorFor(const std::string& name) const;
  std::optional<Path> FindInFolders(std::string_view location) const;
  Result<std::shared_ptr<const MappedFile>> Map(const Path& path);

  Path folder_;
  WeightOptions options_;
  GivenWeights given_;
  std::set<std::string> bound_;  // The graph's names that came from `--weights`.
  bool lacking_ = false;         // Whether a weight could not be had.
  std::map<Path, std::string> bin_owners_;
  std::map<Path, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace hearth
