// Finds the bytes of an ONNX file's tensors: in `--weights`, in external data, or embedded.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "converter/graph/constant.h"
#include "converter/onnx/given_weights.h"
#include "engine/base/result.h"

namespace onnx {
class TensorProto;
}

namespace hearth {

class WeightSource {
 public:
  // `folder` holds the ONNX file. `given` must outlive this object.
  WeightSource(Path folder, GivenWeights& given) : folder_(std::move(folder)), given_(given) {}

  // `owner` keeps `tensor` alive. Only an initializer may come from `--weights`.
  Constant Load(const onnx::TensorProto& tensor, std::shared_ptr<const void> owner,
                bool initializer);

  // The tensor in `--weights` that stands in for an input, if there is one.
  std::optional<Constant> BindInput(const std::string& name, ElementType type,
                                    const std::optional<Shape>& shape);

  std::vector<Path> OpenedFiles() const;

 private:
  // `wanted` has the name, type and shape that the graph declares.
  Result<Constant> Find(const onnx::TensorProto& tensor, Constant wanted, bool initializer);
  Result<Constant> Bind(const Constant& wanted, std::string_view tensor);
  Result<Constant> LoadBin(Constant wanted, const Path& path);
  Result<Constant> LoadExternal(const onnx::TensorProto& tensor, Constant wanted);

  std::optional<std::string> TensorFor(const std::string& name) const;
  Result<std::shared_ptr<const MappedFile>> Map(const Path& path);

  Path folder_;
  GivenWeights& given_;
  std::map<Path, std::string> bin_owners_;
  std::map<Path, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace hearth
