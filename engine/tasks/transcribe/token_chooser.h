// Chooses an audio window's next token, under the rules that transformers applies to Whisper.
#pragma once

#include <span>
#include <vector>

#include "engine/kernels/kernel_set.h"
#include "engine/package/speech_info.h"

namespace hearth {

class TokenChooser {
 public:
  struct Choice {
    TokenId token;
    float probability;
  };

  TokenChooser(const SpeechInfo& info, const KernelSet& kernels) : info_(info), kernels_(kernels) {}

  // Both take the logits that follow the start token. LikeliestLanguage needs a multilingual model.
  float NoSpeechProbability(std::span<const float> logits);
  const Language& LikeliestLanguage(std::span<const float> logits) const;

  // `chosen` are the audio window's tokens so far. `draw` is from 0 to 1. Overwrites `logits`.
  Result<Choice> Choose(std::span<float> logits, std::span<const TokenId> chosen, bool timestamps,
                        float temperature, double draw);

 private:
  void ComputeSoftmax(std::span<const float> logits);
  void ApplyTimestampRules(std::span<float> logits, std::span<const TokenId> chosen);

  const SpeechInfo& info_;
  const KernelSet& kernels_;
  std::vector<float> probabilities_;
};

}  // namespace hearth
