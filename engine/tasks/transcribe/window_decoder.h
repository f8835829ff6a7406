// A speech model's decoder for one audio window, on either path.
#pragma once

#include <memory>
#include <span>

#include "engine/model/speech_model.h"
#include "engine/state/page_pool.h"

namespace hearth {

// The most tokens that one call of Feed takes.
inline constexpr int kMostFedTokens = 32;

class WindowDecoder {
 public:
  virtual ~WindowDecoder() = default;

  // Does a little of the work that must precede the first token. Returns true once all of it is
  // done.
  virtual Result<bool> Prepare() = 0;

  // Returns the logits after the last token. The caller may change them; they are valid until the
  // next call.
  virtual Result<std::span<float>> Feed(std::span<const TokenId> tokens) = 0;

  // Forgets the tokens, but stays on the same audio window.
  virtual void Restart() = 0;

  virtual size_t page_bytes() const = 0;
};

// `encoder_output` is [1, at most kEncoderPositions, the model's width]. The other
// arguments must outlive the result.
Result<std::unique_ptr<WindowDecoder>> CreateFusedWindowDecoder(const SpeechModel& model,
                                                                Tensor encoder_output,
                                                                const OpContext& context,
                                                                PagePool& pages);
std::unique_ptr<WindowDecoder> CreateGenericWindowDecoder(const SpeechModel& model,
                                                          Tensor encoder_output,
                                                          const OpContext& context);

// Creates the decoder for the model's path. Checks that `encoder_output` is that of a whole
// audio window.
Result<std::unique_ptr<WindowDecoder>> CreateWindowDecoder(const SpeechModel& model,
                                                           Tensor encoder_output,
                                                           const OpContext& context,
                                                           PagePool& pages);

// The most bytes of KV pages that an audio window can need.
size_t WindowPageBytes(const SpeechModel& model);

}  // namespace hearth
