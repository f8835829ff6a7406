#include "engine/fused/plan/adapter.h"

#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"

namespace hearth {

Result<Adapter> Adapter::Build(const Package& package, const Package& base) {
  const GraphInfo& graph = base.description().graphs[0];
  std::map<int, const Shape*> products;
  for (const NodeInfo& node : graph.nodes) {
    for (size_t part = 0; node.op == op::kLinear && part < node.outputs.size(); ++part) {
      const int tensor = graph.values[node.inputs[part + 1]].tensor;
      products[node.outputs[part]] = &base.description().tensors[tensor].shape;
    }
  }
  const auto is_float_matrix = [&](int index) {
    const TensorInfo& tensor = package.description().tensors[index];
    return tensor.panels && !tensor.quantized;
  };
  const Failure misfit =
      Fail(ErrorCode::kBadFile, "the adapter is damaged: an update does not fit its base");

  Adapter adapter;
  adapter.package_ = &package;
  for (const auto& [value, first_output, down, up] : package.description().adapter->updates) {
    if (!products.contains(value) || !is_float_matrix(down) || !is_float_matrix(up)) return misfit;
    const Update update{first_output, package.Matrix(down), package.Matrix(up)};
    const Shape& shape = *products[value];
    if (update.down.columns != shape[1] || update.down.rows != update.up.columns ||
        update.down.rows > kMaxAdapterRank || first_output < 0 ||
        first_output > shape[0] - update.up.rows) {
      return misfit;
    }
    adapter.updates_[value].push_back(update);
  }
  return adapter;
}

std::span<const Adapter::Update> Adapter::UpdatesOf(int value) const {
  const auto found = updates_.find(value);
  return found == updates_.end() ? std::span<const Update>() : found->second;
}

}  // namespace hearth
