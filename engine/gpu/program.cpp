#include "engine/gpu/program.h"

#include <algorithm>
#include <bit>
#include <chrono>

namespace hearth::gpu {
namespace {

// Some kernels reset a GPU after half a second, and the screen waits for a submission too.
constexpr double kSubmissionSeconds = 0.025;
// Before any measurement. The slowest GPUs take a few tens of milliseconds for it.
constexpr uint64_t kFirstWork = uint64_t{1} << 27;
// Below this, submitting takes longer than computing.
constexpr uint64_t kLeastWork = uint64_t{1} << 24;

// Up to here, attention is a small part of a step.
constexpr uint32_t kShortPositions = 1024;

constexpr size_t kMostRecordings = 32;

uint64_t WorkAt(double speed) {
  if (speed == 0) return kFirstWork;
  return std::max(kLeastWork, static_cast<uint64_t>(speed * kSubmissionSeconds));
}

}  // namespace

std::vector<Dispatch> DispatchesOf(std::span<const Stage> stages, const StepShape& shape) {
  std::vector<Dispatch> dispatches;
  for (const Stage& stage : stages) stage(shape, dispatches);
  return dispatches;
}

Result<std::vector<Submission>> CutIntoSubmissions(std::span<const Dispatch> dispatches,
                                                   uint64_t most_work) {
  std::vector<Submission> submissions;
  uint64_t work = 0;
  for (const Dispatch& whole : dispatches) {
    if (std::max(whole.groups[1], whole.groups[2]) > kMostGroups)
      return Fail(ErrorCode::kDevice, "a step has more workgroups than the GPU takes");
    const uint32_t groups = whole.groups[0];
    const uint64_t group_work = whole.work / groups + 1;
    const auto most_groups =
        static_cast<uint32_t>(std::clamp<uint64_t>(most_work / group_work, 1, kMostGroups));
    for (uint32_t first = 0; first < groups; first += most_groups) {
      Dispatch piece = whole;
      piece.arguments.launch.first_group = first;
      piece.groups[0] = std::min(most_groups, groups - first);
      piece.work = piece.groups[0] * group_work;
      piece.waits = whole.waits && first == 0;
      if (submissions.empty() || work + piece.work > most_work) {
        submissions.emplace_back();
        work = 0;
      }
      work += piece.work;
      submissions.back().push_back(piece);
    }
  }
  return submissions;
}

Result<Program> Program::Create(ModelContext& context, const Package* package,
                                std::array<uint32_t, 2> most_rows, Lowering lower) {
  const DeviceInfo& info = context.device().info();
  Builder measuring(info, package, most_rows);
  lower(measuring);
  measuring.FlushRowOps();
  HEARTH_TRY(measuring.status());
  Program program(context);
  std::array<Address, kRegions> bases{};
  for (int region = 0; region < kRegions; ++region) {
    const size_t bytes = measuring.bytes(static_cast<Region>(region));
    if (bytes == 0) continue;
    HEARTH_ASSIGN(program.buffers_[region],
                  context.Borrow(bytes, region < kTables     ? Memory::kDevice
                                        : region < kDownload ? Memory::kShared
                                                             : Memory::kReadback));
    bases[region] = program.buffers_[region]->address;
  }
  Builder builder(info, package, most_rows, &context, bases);
  lower(builder);
  program.stages_ = builder.TakeStages();
  // Also after a failure, since the context remembers what it placed.
  HEARTH_TRY(context.Upload());
  HEARTH_TRY(builder.status());
  std::ranges::copy(builder.tables(), program.buffers_[kTables]->mapped);
  return program;
}

float* Program::Mapped(const DeviceRows& rows) const {
  const DeviceBuffer& upload = *buffers_[kUpload];
  const DeviceBuffer& buffer =
      rows.first - upload.address < upload.size ? upload : *buffers_[kDownload];
  return reinterpret_cast<float*>(buffer.mapped + (rows.first - buffer.address));
}

Status Program::Commit() {
  constexpr size_t kLeastBytes = 16 << 10;
  if (!step_arrays_ || step_arrays_->size < tables_.bytes()) {
    step_arrays_.reset();
    HEARTH_ASSIGN(
        step_arrays_,
        context_->Borrow(std::max(kLeastBytes, std::bit_ceil(tables_.bytes())), Memory::kShared));
  }
  const StepInfo step = tables_.Write(*step_arrays_);
  std::memcpy(buffers_[kUpload]->mapped, &step, sizeof step);
  return {};
}

uint64_t Program::WorkOf(const StepShape& shape) const {
  uint64_t work = 0;
  for (const Dispatch& dispatch : DispatchesOf(stages_, shape)) work += dispatch.work;
  return work;
}

std::optional<uint64_t> Program::KnownWork(const StepShape& shape) const {
  for (const Dispatch& dispatch : DispatchesOf(stages_, shape)) {
    if (!context_->device().driver().IsCompiled(dispatch.pipeline)) return std::nullopt;
  }
  return WorkOf(shape);
}

Status Program::Record(Recorded& recorded) const {
  HEARTH_ASSIGN(const auto submissions,
                CutIntoSubmissions(DispatchesOf(stages_, recorded.shape), recorded.most_work));
  HEARTH_ASSIGN(recorded.recording, context_->device().Record(submissions));
  return {};
}

Status Program::Run(const StepShape& shape) {
  Device& device = context_->device();
  auto found = std::ranges::find(recorded_, shape, &Recorded::shape);
  if (found == recorded_.end()) {
    if (recorded_.size() == kMostRecordings) recorded_.pop_back();
    // Another shape may be slower for the same work.
    found = recorded_.insert(recorded_.begin(),
                             {shape, nullptr, WorkOf(shape), WorkAt(device.speed() / 4)});
  }
  recorded_.splice(recorded_.begin(), recorded_, found);
  if (!found->recording) HEARTH_TRY(Record(*found));

  const auto start = std::chrono::steady_clock::now();
  HEARTH_TRY(device.driver().Run(*found->recording));
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
  // Little work measures only the driver's delay.
  if (found->work < kLeastWork) return {};
  const double speed = static_cast<double>(found->work) / spent.count();
  // Attention's work is counted as if each row were of the longest sequence.
  const bool is_overstated = shape.sequences > 1 && shape.positions > kShortPositions;
  device.set_speed(is_overstated ? std::min(speed, device.speed()) : speed);
  const uint64_t ideal = WorkAt(device.speed()), used = std::min(found->work, found->most_work);
  if (used > 2 * ideal || (found->work > found->most_work && ideal > 2 * used)) {
    found->most_work = ideal;
    found->recording.reset();
  }
  return {};
}

}  // namespace hearth::gpu
