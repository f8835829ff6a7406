#include "engine/fused/cpu/adapter.h"

#include <algorithm>
#include <array>

#include "engine/fused/plan/adapter.h"
#include "engine/matmul/float_product.h"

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

void ApplyAdapters(const Step& step, const plan::Linear& linear) {
  const Rows& input = linear.input;
  if (std::ranges::none_of(step.sequences, &SequenceRows::adapter)) return;
  const int rows = step.Count(input), parts = static_cast<int>(linear.parts.size());
  step.threads->For(CeilDiv(rows, kUpdatedRows) * parts, [&](int task, int /*thread*/) {
    const auto& [matrix, out, value] = linear.parts[task % parts];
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
