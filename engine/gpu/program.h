// Lowered work on a GPU, with its memory. It is recorded once for each shape of step, and replayed.
//
//   HEARTH_ASSIGN(Program program, Program::Create(context, package, most_rows, lower));
//   program.tables().AddSequence(tokens, 0, 1);
//   HEARTH_TRY(program.Commit());
//   HEARTH_TRY(context.device().Do([&] { return program.Run(program.tables().Shape()); }));
#pragma once

#include <list>

#include "engine/gpu/builder.h"

namespace hearth::gpu {

using Lowering = FunctionRef<void(Builder&)>;

std::vector<Dispatch> DispatchesOf(std::span<const Stage> stages, const StepShape& shape);

// Cuts the dispatches, and long ones too, into submissions of about `most_work` each.
Result<std::vector<Submission>> CutIntoSubmissions(std::span<const Dispatch> dispatches,
                                                   uint64_t most_work);

class Program {
 public:
  // Calls `lower` twice (see Builder), and uploads the weights that it names.
  static Result<Program> Create(ModelContext& context, const Package* package,
                                std::array<uint32_t, 2> most_rows, Lowering lower);

  // The host's view of rows in kUpload or kDownload.
  float* Mapped(const DeviceRows& rows) const;
  bool downloads_are_cached() const { return buffers_[kDownload]->is_cached; }

  StepTables& tables() { return tables_; }
  // Gives the tables to the device. Only the device's own thread may make them larger than before.
  Status Commit();

  // Blocks, so call it within Device::Do.
  Status Run(const StepShape& shape);
  // For Device::Do. Unset if Run would have to compile, which may take very long.
  std::optional<uint64_t> KnownWork(const StepShape& shape) const;

 private:
  struct Recorded {
    StepShape shape;
    std::unique_ptr<Recording> recording;
    uint64_t work = 0;
    uint64_t most_work = 0;  // Of a submission.
  };

  explicit Program(ModelContext& context) : context_(&context) {}

  uint64_t WorkOf(const StepShape& shape) const;
  Status Record(Recorded& recorded) const;

  ModelContext* context_;
  std::array<ModelContext::Lease, kRegions> buffers_;
  ModelContext::Lease step_arrays_;
  std::vector<Stage> stages_;
  StepTables tables_;
  std::list<Recorded> recorded_;  // The most recently used comes first.
};

}  // namespace hearth::gpu
