#include "engine/model/source_encoder.h"

#include "engine/generic/token_inputs.h"

namespace hearth {

Status SourceEncoder::Step(const OpContext& context, KvSequence& cross_kv) {
  if (writer_) return writer_->Step(cross_kv);
  if (!run_) return StartRun(context);
  if (!run_->done()) return run_->Step();
  HEARTH_ASSIGN(const auto outputs, run_->Outputs());
  run_.reset();
  const Tensor& states = outputs[0].tensor;
  HEARTH_REQUIRE(states.rank() == 3 && states.dim(1) == std::ssize(tokens_), "the encoder gave {}",
                 Describe(states));
  HEARTH_ASSIGN(writer_, StartCrossKv(model_, states, kv_type_, context));
  return {};
}

Status SourceEncoder::StartRun(const OpContext& context) {
  const GenericProgram& graph = *model_.encoder();
  std::vector<NamedTensor> inputs;
  for (const Port& port : graph.inputs) {
    std::vector<int64_t> elements(tokens_.size());
    FillTokenInput(port.role, tokens_, /*past=*/0, elements);
    inputs.push_back({port.name, Tensor::Of({1, std::ssize(tokens_)}, std::move(elements))});
  }
  HEARTH_ASSIGN(run_, GenericRun::Start(graph, context, inputs));
  return {};
}

}  // namespace hearth
