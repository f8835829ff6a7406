// A speech model's decoder, for one window of audio, on either path.
#pragma once

#include <memory>
#include <span>

#include "engine/model/speech_model.h"
#include "engine/state/page_pool.h"

namespace hearth {

// The most that one call of Feed takes.
inline constexpr int kMostFedTokens = 32;

class WindowDecoder {
 public:
  virtual ~WindowDecoder() = default;

  // Does a little of what must come before any token. True once all of that is done.
  virtual Result<bool> Prepare() = 0;

  // Gives the logits after the last token. The caller may change them, until the next call.
  virtual Result<std::span<float>> Feed(std::span<const TokenId> tokens) = 0;

  // Forgets the tokens, and keeps the window.
  virtual void Restart() = 0;

  virtual size_t page_bytes() const = 0;
};

// `states` are [1, at most kWindowStates, the model's width]. All else must outlast the result.
Result<std::unique_ptr<WindowDecoder>> CreateFusedWindowDecoder(const SpeechModel& model,
                                                                Tensor states,
                                                                const OpContext& context,
                                                                PagePool& pages);
std::unique_ptr<WindowDecoder> CreateGenericWindowDecoder(const SpeechModel& model, Tensor states,
                                                          const OpContext& context);

// Whichever the model has, for the states of a whole window, which it checks.
Result<std::unique_ptr<WindowDecoder>> CreateWindowDecoder(const SpeechModel& model, Tensor states,
                                                           const OpContext& context,
                                                           PagePool& pages);

// The most that a window's pages can take.
size_t WindowPageBytes(const SpeechModel& model);

}  // namespace hearth
