// The rules for an audio window's next token that transformers has only for Whisper.
#pragma once

#include <span>
#include <vector>

#include "engine/kernels/kernel_set.h"
#include "engine/package/speech_info.h"

namespace hearth {

class TokenRules {
 public:
  TokenRules(const SpeechInfo& info, const KernelSet& kernels) : info_(info), kernels_(kernels) {}

  // Both take the logits that follow the start token. LikeliestLanguage needs a multilingual model.
  float NoSpeechProbability(std::span<const float> logits);
  const Language& LikeliestLanguage(std::span<const float> logits) const;

  // Forbids the tokens that cannot follow `chosen`, the audio window's tokens so far.
  void Apply(std::span<const TokenId> chosen, bool timestamps, std::span<float> logits);
  // Among the tokens that the last call of Apply left.
  float Probability(TokenId token) const { return probabilities_[token] / left_; }

 private:
  void ComputeSoftmax(std::span<const float> logits);
  void ApplyTimestampRules(std::span<float> logits, std::span<const TokenId> chosen) const;

  const SpeechInfo& info_;
  const KernelSet& kernels_;
  std::vector<float> probabilities_;
  float left_ = 1;  // The sum of the probabilities of the tokens that may be chosen.
};

}  // namespace hearth
