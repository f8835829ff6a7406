// An ONNX file, parsed, with its local functions ready to look up.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "engine/base/file.h"
#include "engine/base/result.h"
#include "engine/package/node_info.h"
#include "onnx/onnx.pb.h"

namespace hearth {

using Opsets = std::map<std::string, int, std::less<>>;  // By domain. The standard one is "".

struct LocalFunction {
  const onnx::FunctionProto* body;
  Opsets opsets;
  std::map<std::string, onnx::AttributeProto> defaults;
};

class ModelFile {
 public:
  static Result<std::shared_ptr<const ModelFile>> Read(const Path& path);

  const onnx::GraphProto& graph() const { return model_.graph(); }
  const Opsets& opsets() const { return opsets_; }

  // The function that `node` calls, or null.
  const LocalFunction* FunctionOf(const onnx::NodeProto& node) const;

 private:
  void IndexFunctions();

  onnx::ModelProto model_;
  Opsets opsets_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, LocalFunction> functions_;
};

std::string DomainOf(const std::string& domain);

// A list of strings is joined with commas. Tensors and graphs become empty text, so that whatever
// checks the node still sees the attribute.
Attribute ConvertAttribute(const onnx::AttributeProto& attribute);

}  // namespace hearth
