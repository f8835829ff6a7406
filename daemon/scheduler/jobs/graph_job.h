// The job of a Run request: it runs a graph, and then sends the outputs in pieces.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/scheduler/jobs/graph_inputs.h"
#include "daemon/scheduler/jobs/sliced_job.h"
#include "engine/generic/generic_run.h"

namespace hearth {

// The job's tensors may point into the model's mapping, which ModelJob keeps alive.
class GraphJob final : public SlicedJob {
 public:
  // The largest piece of output that one event carries.
  static constexpr uint64_t kPieceBytes = 1 << 20;

  GraphJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
           GraphInputs inputs)
      : SlicedJob(std::move(call), std::move(model)), inputs_(std::move(inputs)) {}

 private:
  // Runs a node, or sends a piece of the outputs.
  Status Step(const OpContext& context) override;
  // After a restart, the job skips the output that it has already sent.
  void DropTensors() override;
  bool completed() const override { return computed_ && sent_outputs_ == outputs_.size(); }
  ipc::Event LastEvent() override { return completed() ? ipc::Event() : FinishEvent(); }

  Status Begin(const OpContext& context);
  Status SendPiece();

  GraphInputs inputs_;
  std::optional<Status> inputs_read_;
  std::vector<NamedTensor> outputs_;
  std::optional<GenericRun> run_;
  bool computed_ = false;
  size_t sent_outputs_ = 0;
  int64_t sent_elements_ = 0;  // Of the output that is being sent.
};

}  // namespace hearth
