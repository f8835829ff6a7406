#include "engine/fused/cpu/adapter.h"

#include <algorithm>
#include <array>

#include "engine/matmul/float_product.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

// The rows of one task. They share each read of an update's weights.
constexpr int kUpdatedRows = 16;

const Adapter* AdapterOfRow(const Step& step, const Rows& rows, int row) {
  return step.SequenceOf(rows.set == RowSet::kAll ? row : step.sampled_rows[row]).adapter;
}

void AddUpdate(const Step& step, const Adapter::Update& update, const Rows& input, const Rows& out,
               int first, int count) {
  std::array<float, size_t{kUpdatedRows} * kMaxAdapterRank> narrow;
  const auto input_row = [&](int64_t row) {
    return step.Row(input, first + static_cast<int>(row));
  };
  const FloatProduct down{update.down, count, input_row, narrow.data(), kMaxAdapterRank};
  for (int64_t task = 0; task < down.tasks(); ++task) down.RunTask(*step.kernels, task);

  std::array<const float*, kUpdatedRows> narrow_rows;
  for (size_t row = 0; row < narrow_rows.size(); ++row)
    narrow_rows[row] = &narrow[row * kMaxAdapterRank];
  std::array<float, size_t{kUpdatedRows} * kFloatTileOutputs> wide;
  for (int output = 0; output < update.up.rows; output += kFloatTileOutputs) {
    const int outputs = std::min(kFloatTileOutputs, update.up.rows - output);
    step.kernels->multiply_floats({.panels = update.up.floats + update.up.FloatIndex(output, 0),
                                   .outputs = outputs,
                                   .depth = update.up.columns,
                                   .rows = narrow_rows.data(),
                                   .row_count = count,
                                   .out = wide.data(),
                                   .row_stride = kFloatTileOutputs,
                                   .output_stride = 1});
    for (int row = 0; row < count; ++row) {
      float* y = step.Row(out, first + row) + update.first_output + output;
      std::transform(y, y + outputs, &wide[size_t{kFloatTileOutputs} * row], y, std::plus<>());
    }
  }
}

}  // namespace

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

void ApplyAdapters(const Step& step, const Rows& input, std::span<const ProductOutput> outputs) {
  if (std::ranges::none_of(step.sequences, &SequenceRows::adapter)) return;
  const int rows = step.Count(input), parts = static_cast<int>(outputs.size());
  step.threads->For(CeilDiv(rows, kUpdatedRows) * parts, [&](int task, int /*thread*/) {
    const auto& [value, out] = outputs[task % parts];
    const int start = task / parts * kUpdatedRows, stop = std::min(rows, start + kUpdatedRows);
    for (int first = start, end = start; first < stop; first = end) {
      const Adapter* adapter = AdapterOfRow(step, input, first);
      while (end < stop && AdapterOfRow(step, input, end) == adapter) ++end;
      if (adapter == nullptr) continue;
      for (const Adapter::Update& update : adapter->UpdatesOf(value))
        AddUpdate(step, update, input, out, first, end - first);
    }
  });
}

}  // namespace hearth
