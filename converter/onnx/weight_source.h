// Finds the bytes of an ONNX file's tensors: in `--weights`, in external data, or embedded.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "converter/graph/constant.h"
#include "converter/onnx/safetensors.h"
#include "engine/base/result.h"

namespace onnx {
class TensorProto;
}

namespace hearth {

class WeightSource {
 public:
  // `folder` is the ONNX file's.
  static Result<WeightSource> Open(Path folder, const std::optional<Path>& weights);

  // Takes embedded data out of `tensor`.
  Result<Constant> Load(onnx::TensorProto& tensor);

  // The tensor of that name in `--weights`, if there is one.
  const Constant* Bind(std::string_view name);

  // Refuses `--weights` of which nothing was used.
  Status CheckBound() const;

  std::vector<Path> OpenedFiles() const;

 private:
  Result<Constant> LoadExternal(const onnx::TensorProto& tensor, Constant constant, uint64_t bytes);

  Path folder_;
  std::optional<Path> weights_path_;
  NamedTensors weights_;
  bool bound_ = false;
  std::map<Path, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace hearth
