#include "engine/tasks/transcribe/window_decoder.h"

namespace hearth {

Result<std::unique_ptr<WindowDecoder>> CreateWindowDecoder(const SpeechModel& model,
                                                           Tensor encoder_output,
                                                           const OpContext& context,
                                                           PagePool& pages) {
  HEARTH_REQUIRE(
      HeldAs(encoder_output.type()) == ElementType::kFloat32 &&
          encoder_output.shape() == Shape({1, kEncoderPositions, model.info.state_width}),
      "the encoder gave {}", Describe(encoder_output));
  if (model.fused)
    return CreateFusedWindowDecoder(model, std::move(encoder_output), context, pages);
  return CreateGenericWindowDecoder(model, std::move(encoder_output), context);
}

}  // namespace hearth
