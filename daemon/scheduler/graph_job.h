// A request to run a graph, from its first node to the last piece of its outputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "daemon/call.h"
#include "daemon/model_cache.h"
#include "engine/runtime/graph_run.h"

namespace hearth {

class GraphJob {
 public:
  GraphJob(std::shared_ptr<const Call> call, std::shared_ptr<const ServedModel> model,
           ipc::Priority priority, std::vector<NamedTensor> inputs)
      : call_(std::move(call)),
        model_(std::move(model)),
        priority_(priority),
        tensors_(std::move(inputs)) {}

  const Call& call() const { return *call_; }
  ipc::Priority priority() const { return priority_; }

  // Runs nodes for about as long as a step of generation takes, or sends a piece of the outputs.
  // Gives whether all is sent. The caller ends the call.
  Result<bool> Advance(const OpContext& context);

 private:
  Status Compute(const OpContext& context);
  void SendPiece();

  std::shared_ptr<const Call> call_;
  std::shared_ptr<const ServedModel> model_;  // Before the tensors, which may be in its mapping.
  ipc::Priority priority_;
  std::vector<NamedTensor> tensors_;  // The inputs, and later the outputs.
  std::optional<GraphRun> run_;
  bool computed_ = false;
  size_t sent_outputs_ = 0;
  int64_t sent_elements_ = 0;  // Of the next.
};

}  // namespace hearth
