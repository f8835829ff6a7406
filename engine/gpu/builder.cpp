#include "engine/gpu/builder.h"

#include <algorithm>

namespace hearth::gpu {
namespace {

// Stands for any address while a lowering only measures.
constexpr Address kAnyAddress = Address{1} << 40;

// An elementwise operator with more columns than this gets a dispatch of its own, in which
// workgroups share each row.
constexpr uint32_t kWideColumns = 8192;
constexpr uint32_t kChunkColumns = 1024;

// What a column of a row operator costs, in multiplications of a product.
constexpr uint64_t kColumnWork = 32;

bool IsElementwise(const RowOp& op) { return op.kind < kNormOp; }

}  // namespace

Builder::Builder(const DeviceInfo& info, const Package* package, std::array<uint32_t, 2> most_rows,
                 ModelContext* context, const std::array<Address, kRegions>& bases)
    : info_(info),
      package_(package),
      context_(context),
      most_rows_(most_rows),
      bases_(bases),
      step_(Take(kUpload, sizeof(StepInfo))) {}

void Builder::Refuse(std::string_view why) {
  if (status_) status_ = Fail(ErrorCode::kDevice, "{}", why);
}

Address Builder::Constant(Bytes bytes, const TensorCheck* check) {
  if (bytes.empty()) return 0;
  constant_bytes_ += bytes.size();
  if (bytes.size() > kMostBufferBytes) Refuse("it has a tensor of over 1 GiB");
  if (context_ == nullptr || !status_) return kAnyAddress;
  const Result<Address> placed = context_->Place(*package_, bytes, check);
  if (!placed) status_ = Failure(placed.error());
  return placed.value_or(kAnyAddress);
}

Address Builder::Take(Region region, size_t bytes) {
  const size_t offset = used_[region];
  used_[region] += RoundUp(bytes, kCacheLineBytes);
  peaks_[region] = std::max(peaks_[region], used_[region]);
  return (context_ != nullptr ? bases_[region] : kAnyAddress) + offset;
}

DeviceRows Builder::TakeRows(Region region, const RowRange& range, uint32_t width) {
  // Shaders read four floats at once, and the host wants its rows without gaps.
  const uint32_t stride = region >= kUpload ? width : RoundUp(width, 4u);
  return {Take(region, sizeof(float) * stride * MostRows(range)), stride, width};
}

Address Builder::AppendTable(Bytes bytes) {
  tables_.resize(used_[kTables]);
  tables_.insert(tables_.end(), bytes.begin(), bytes.end());
  return Take(kTables, bytes.size());
}

void Builder::QueueRowOp(const RowRange& range, const RowOp& op, const DeviceRows& result) {
  const bool follows_wide = row_ops_.size() == 1 && last_result_.width > kWideColumns;
  if (range != row_range_ || follows_wide || (IsElementwise(op) && result.width > kWideColumns))
    FlushRowOps();
  row_range_ = range;
  row_ops_.push_back(op);
  last_result_ = result;
  row_columns_ += std::max(result.width, kChunkColumns);
}

void Builder::FlushRowOps(bool StepShape::*condition) {
  if (row_ops_.empty()) return;
  const bool shares_rows = row_ops_.size() == 1 && IsElementwise(row_ops_[0]);
  const RowsTask task{Table(row_ops_), static_cast<uint32_t>(row_ops_.size()),
                      shares_rows ? kChunkColumns : INT32_MAX, row_range_.per_row};
  const uint32_t chunks = shares_rows ? CeilDiv(last_result_.width, kChunkColumns) : 1;
  PushStage(row_range_, [=, range = row_range_, columns = row_columns_](
                            const StepShape& shape, std::vector<Dispatch>& dispatches) {
    if (condition != nullptr && !(shape.*condition)) return;
    const uint32_t rows = shape.rows[range.sampled ? 1 : 0] * range.per_row;
    dispatches.push_back({{Shader::kRows}, {rows, chunks, 1}, rows * columns * kColumnWork});
    dispatches.back().SetTask(task);
  });
  row_ops_.clear();
  row_columns_ = 0;
}

Address Builder::TakeProducer(const DeviceRows& rows) {
  if (row_ops_.size() != 1 || (row_ops_[0].kind != kActivateOp && row_ops_[0].kind != kFoldOp) ||
      last_result_.first != rows.first || last_result_.width != rows.width) {
    return 0;
  }
  row_columns_ = 0;
  return Table(std::exchange(row_ops_, {}));
}

void Builder::SetPass(uint32_t pass) {
  FlushRowOps();
  pass_ = pass;
}

void Builder::AddStage(const RowRange& range, Stage stage) {
  FlushRowOps();
  PushStage(range, std::move(stage));
}

void Builder::PushStage(const RowRange& range, Stage stage) {
  const Launch launch{.step = step_, .sampled = range.sampled ? 1u : 0u};
  stages_.emplace_back([launch, pass = pass_, stage = std::move(stage)](
                           const StepShape& shape, std::vector<Dispatch>& dispatches) {
    if (shape.pass != pass || shape.rows[launch.sampled] == 0) return;
    const size_t first = dispatches.size();
    stage(shape, dispatches);
    for (Dispatch& added : std::span(dispatches).subspan(first)) added.arguments.launch = launch;
  });
}

std::vector<Stage> Builder::TakeStages() {
  FlushRowOps();
  return std::move(stages_);
}

}  // namespace hearth::gpu
