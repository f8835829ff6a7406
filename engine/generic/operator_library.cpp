#include "engine/generic/operator_library.h"

#include <dlfcn.h>

#include "engine/ops/custom/hearth_ops.h"

namespace hearth {
namespace {

struct Host {
  OpCall& call;
  std::vector<Tensor> outputs;
  Status status;
};

Result<Tensor> NewOutput(const Host& host, size_t index, ElementType type,
                         std::span<const int64_t> shape) {
  HEARTH_REQUIRE(index < host.outputs.size() && !host.outputs[index].present(),
                 "it makes output {} twice, or the node lacks it", index);
  HEARTH_REQUIRE(BitsOf(type) > 0 && HeldAs(type) == type && shape.size() <= kMaxRank,
                 "it makes an output of {} with {} axes", Name(type), shape.size());
  return host.call.New(type, {shape.begin(), shape.end()});
}

void* MakeOutput(const hearth_op_call* call, size_t index, int32_t type, size_t rank,
                 const int64_t* shape) {
  Host& host = *static_cast<Host*>(call->host);
  const Result<Tensor> made = NewOutput(host, index, static_cast<ElementType>(type), {shape, rank});
  if (made) return (host.outputs[index] = *made).data();
  host.status = Failure(made.error());
  return nullptr;
}

std::vector<hearth_op_attribute> AttributesOf(const NodeInfo& node) {
  std::vector<hearth_op_attribute> attributes;
  for (const auto& [name, value] : node.attributes) {
    const auto* text = std::get_if<std::string>(&value);
    attributes.push_back({name.c_str(),
                          std::visit([](const auto& list) { return list.size(); }, value),
                          node.Ints(name).data(), node.Floats(name).data(),
                          text != nullptr ? text->c_str() : nullptr});
  }
  return attributes;
}

Status RunCustom(const hearth_op& op, OpCall& call) {
  std::vector<hearth_op_tensor> inputs;
  for (const Tensor& x : call.inputs()) {
    inputs.push_back({static_cast<int32_t>(HeldAs(x.type())), x.shape().size(), x.shape().data(),
                      static_cast<size_t>(x.size()), x.data()});
  }
  const std::vector<hearth_op_attribute> attributes = AttributesOf(call.node());
  Host host{call, std::vector<Tensor>(call.node().outputs.size())};
  const hearth_op_call view{inputs.data(),      inputs.size(),       attributes.data(),
                            attributes.size(),  host.outputs.size(), call.node().opset,
                            call.dry() ? 1 : 0, MakeOutput,          &host};
  const char* const failure = op.run(&view);
  HEARTH_TRY(host.status);
  HEARTH_REQUIRE(failure == nullptr, "{}", failure);
  for (size_t index = 0; index < host.outputs.size(); ++index) {
    if (call.wants(index) && !host.outputs[index].present()) {
      HEARTH_REQUIRE(call.dry(), "it did not make output {}", index);
      return call.GiveUp();
    }
    HEARTH_TRY(call.Give(host.outputs[index], index));
  }
  return {};
}

}  // namespace

Result<std::vector<CustomOperator>> OpenOperatorLibrary(const Path& path) {
  // Without a slash, dlopen would search the system's folders.
  void* const handle = dlopen((Path(".") / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return Fail(ErrorCode::kBadFile, "cannot load operators: {}", dlerror());
  const auto entry =
      reinterpret_cast<decltype(&hearth_operators)>(dlsym(handle, "hearth_operators"));
  const hearth_op_library* const library = entry != nullptr ? entry() : nullptr;
  if (library == nullptr) {
    return Fail(ErrorCode::kBadFile,
                "{} is no library of Hearth operators: it lacks hearth_operators()", path.string());
  }
  if (library->version < 1 || library->version > HEARTH_OPS_VERSION) {
    return Fail(ErrorCode::kUnsupported,
                "{} has version {} of the operator interface; this Hearth has {}", path.string(),
                library->version, HEARTH_OPS_VERSION);
  }
  std::vector<CustomOperator> operators;
  for (const hearth_op& op : std::span(library->operators, library->count)) {
    if (op.domain == nullptr || *op.domain == '\0' || op.name == nullptr || op.run == nullptr) {
      return Fail(ErrorCode::kBadFile, "an operator of {} lacks a domain, a name or a function",
                  path.string());
    }
    operators.push_back({fmt::format("{}.{}", op.domain, op.name),
                         [op](OpCall& call) { return RunCustom(op, call); }});
  }
  return operators;
}

}  // namespace hearth
