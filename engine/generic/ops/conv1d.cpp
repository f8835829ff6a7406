// Convolutions along one axis with constant weights, together with the LeakyRelu before them and
// the additions after them. Vocoders consist of little else.
//
// A transposed convolution with a stride of s is an ordinary one with s rows of weights, called
// phases, for each output channel. Their results are interleaved, and then cropped.
#include <algorithm>
#include <array>

#include "engine/base/thread_pool.h"
#include "engine/generic/ops/conv_window.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/weights.h"

namespace hearth {
namespace {

constexpr size_t kFirstAddend = 3;

// A task's input stays in the L2 cache, beside its weights.
constexpr int64_t kStagedFloats = 48 << 10;
constexpr int64_t kMostTaskPositions = 10 * kConv1dPositions;
constexpr int64_t kMostTaskRows = 128;
// Fewer tasks would leave a thread idle for long.
constexpr int64_t kTasksPerThread = 4;

struct Conv1dPlan {
  Conv1dTile whole;  // With only the fields that all tiles share.
  int64_t rows;
  int64_t positions;
  int64_t phases;
  int64_t cropped;  // From the start of the interleaved result.
  int64_t task_rows = kMostTaskRows;
  int64_t task_positions = 0;

  int64_t row_tasks() const { return CeilDiv(rows, task_rows); }
  int64_t tasks() const { return row_tasks() * CeilDiv(positions, task_positions); }
};

void ChooseTasks(int threads, Conv1dPlan& plan) {
  const int64_t most = std::clamp<int64_t>(kStagedFloats / plan.whole.channels, kConv1dPositions,
                                           kMostTaskPositions);
  plan.task_positions =
      RoundUp(CeilDiv(plan.positions, CeilDiv(plan.positions, most)), kConv1dPositions);
  while (plan.task_rows > 2 * kPanelRows && plan.tasks() < threads * kTasksPerThread)
    plan.task_rows /= 2;
}

// Moves a tile's rows, from the row `first_row`, to their places in one image's channels.
void Interleave(const Conv1dPlan& plan, const Conv1dTile& tile, int64_t first_row,
                int64_t first_position, float* y, int64_t width) {
  const int64_t phases = plan.phases;
  for (int64_t row = first_row; row < first_row + tile.outputs; ++row) {
    const float* from = tile.out + (row - first_row) * tile.out_stride;
    float* channel = y + row / phases * width;
    const int64_t start = first_position * phases + row % phases - plan.cropped;
    const int64_t begin = CeilDiv(std::max<int64_t>(-start, 0), phases);
    const int64_t end =
        std::min<int64_t>(CeilDiv(std::max<int64_t>(width - start, 0), phases), tile.positions);
    for (int64_t at = begin; at < end; ++at) channel[start + at * phases] = from[at];
  }
}

Status RunConv1d(const OpCall& call, Conv1dPlan plan, std::span<const Tensor> addends,
                 const Tensor& y) {
  const Tensor& x = call.in(0);
  ChooseTasks(call.threads().threads(), plan);
  const bool interleaves = plan.phases > 1 || y.dim(2) != plan.positions;
  const int64_t staged =
      int64_t{plan.whole.channels} *
      Conv1dScratchRow(static_cast<int>(plan.task_positions), plan.whole.taps, plan.whole.dilation);
  const int64_t own = staged + (interleaves ? plan.task_rows * plan.task_positions : 0);
  HEARTH_ASSIGN(const Tensor scratch,
                call.New(ElementType::kFloat32, {call.threads().threads(), own}));
  call.ForTasks(x.dim(0) * plan.tasks(), [&](int64_t task, int thread) {
    const int64_t image = task / plan.tasks(), row = task % plan.row_tasks() * plan.task_rows;
    const int64_t position = task % plan.tasks() / plan.row_tasks() * plan.task_positions;
    Conv1dTile tile = plan.whole;
    tile.panels += row * tile.channels * tile.taps;
    tile.outputs = static_cast<int>(std::min(plan.task_rows, plan.rows - row));
    if (tile.bias != nullptr) tile.bias += row;
    tile.x += image * tile.channels * tile.length;
    tile.first += position;
    tile.positions = static_cast<int>(std::min(plan.task_positions, plan.positions - position));
    tile.scratch = scratch.data<float>() + thread * own;
    const int64_t corner = (image * plan.rows + row) * plan.positions + position;
    std::array<const float*, kMaxConv1dAddends> starts{};
    for (size_t index = 0; index < addends.size(); ++index)
      starts[index] = addends[index].data<float>() + corner;
    tile.addends = std::span(starts).first(addends.size());
    tile.out = interleaves ? tile.scratch + staged : y.data<float>() + corner;
    tile.out_stride = interleaves ? plan.task_positions : plan.positions;
    call.kernels().conv1d(tile);
    if (interleaves)
      Interleave(plan, tile, row, position, y.data<float>() + image * y.dim(1) * y.dim(2),
                 y.dim(2));
  });
  return {};
}

Result<Conv1dPlan> PlanConv1d(const OpCall& call) {
  const NodeInfo& node = call.node();
  const Tensor& x = call.in(0);
  const Weights& weights = *call.in(1).weights();
  const int64_t taps = node.Int("kernel_shape", 0);
  HEARTH_ASSIGN(const ConvWindow window, ConvWindow::Over(node, x, {taps}));
  HEARTH_REQUIRE(x.dim(1) > 0 && x.dim(1) * taps == weights.columns,
                 "its weights take {} values, which does not fit {}", weights.columns,
                 Describe(x.shape()));
  HEARTH_REQUIRE(!call.has(2) || call.in(2).size() == weights.rows, "its bias does not fit");
  HEARTH_REQUIRE(!weights.quantized && HeldAs(x.type()) == ElementType::kFloat32,
                 "it takes only floats");
  const int64_t phases = node.Int("phases", 1);
  HEARTH_REQUIRE(window.Span(0) <= kMaxConv1dSpan && phases > 0 && weights.rows % phases == 0 &&
                     call.inputs().size() <= kFirstAddend + kMaxConv1dAddends,
                 "its kernel, phases or addends are out of range");
  return Conv1dPlan{{.panels = weights.floats,
                     .channels = static_cast<int>(x.dim(1)),
                     .taps = static_cast<int>(taps),
                     .dilation = static_cast<int>(window.dilations[0]),
                     .bias = call.in(2).data<float>(),
                     .x = x.data<float>(),
                     .length = x.dim(2),
                     .first = -window.before[0],
                     .scale = node.Float("scale", 1),
                     .slope = node.Float("alpha", 1)},
                    weights.rows,
                    window.positions[0],
                    phases,
                    node.Int("crop_start", 0)};
}

Status FusedConv1d(OpCall& call) {
  HEARTH_ASSIGN(const Conv1dPlan plan, PlanConv1d(call));
  HEARTH_TRY(CheckShape({plan.positions, plan.phases}));
  const int64_t whole = plan.positions * plan.phases, end = call.node().Int("crop_end", 0);
  HEARTH_REQUIRE(
      plan.cropped >= 0 && end >= 0 && plan.cropped <= whole && end <= whole - plan.cropped,
      "its pads are larger than its output for {}", Describe(call.in(0).shape()));
  HEARTH_ASSIGN(Tensor y, call.New(call.in(0).type(), {call.in(0).dim(0), plan.rows / plan.phases,
                                                       whole - plan.cropped - end}));
  // The kernel adds those that are laid out as its own results are.
  const Shape results = {y.dim(0), plan.rows, plan.positions};
  std::vector<Tensor> within, after;
  for (size_t index = kFirstAddend; index < call.inputs().size(); ++index) {
    const bool fits = y.shape() == results && call.in(index).shape() == results;
    if (call.has(index)) (fits ? within : after).push_back(call.in(index));
  }
  if (y.data() != nullptr) HEARTH_TRY(RunConv1d(call, plan, within, y));
  for (const Tensor& addend : after) {
    HEARTH_ASSIGN(y, Add(call, y, addend));
  }
  return call.Give(y);
}

constexpr OpSpec kConv1dOps[] = {
    {op::kConv1d, 1, "F W F? F?*", 1,
     "alpha crop_end crop_start dilations kernel_shape! pads phases scale", FusedConv1d},
};

}  // namespace

std::span<const OpSpec> Conv1dOps() { return kConv1dOps; }

}  // namespace hearth
