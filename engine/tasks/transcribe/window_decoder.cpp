#include "engine/tasks/transcribe/window_decoder.h"

namespace hearth {

Result<std::unique_ptr<WindowDecoder>> CreateWindowDecoder(const SpeechModel& model, Tensor states,
                                                           const OpContext& context,
                                                           PagePool& pages) {
  HEARTH_REQUIRE(HeldAs(states.type()) == ElementType::kFloat32 &&
                     states.shape() == Shape({1, kWindowStates, model.info.state_width}),
                 "the encoder gave {}", Describe(states));
  if (model.fused) return CreateFusedWindowDecoder(model, std::move(states), context, pages);
  return CreateGenericWindowDecoder(model, std::move(states), context);
}

}  // namespace hearth
