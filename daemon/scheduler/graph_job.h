// A request to run a graph, from its first node to the last piece of its outputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/scheduler/job.h"
#include "engine/runtime/graph_run.h"

namespace hearth {

// Its tensors may be in the model's mapping, which Job holds.
class GraphJob final : public Job {
 public:
  GraphJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model, int priority,
           std::vector<NamedTensor> inputs)
      : Job(std::move(call), std::move(model), priority), inputs_(std::move(inputs)) {}

  bool done() const override { return failure_ || (computed_ && sent_outputs_ == outputs_.size()); }
  void Fail(const Error& error) override { failure_ = error; }
  void Finish() override;

  // Runs nodes for a short while, or sends a piece of the outputs.
  void Advance(const OpContext& context) override;

  // Frees all but its inputs, and waits to run alone. It then sends only what is left to send.
  void StartOver() override;

 private:
  Status Compute(const OpContext& context);
  void SendPiece();

  std::optional<Error> failure_;
  std::vector<NamedTensor> inputs_;
  std::vector<NamedTensor> outputs_;
  std::optional<GraphRun> run_;
  bool computed_ = false;
  size_t sent_outputs_ = 0;
  int64_t sent_elements_ = 0;  // Of the next.
};

}  // namespace hearth
