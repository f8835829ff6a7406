// Whisper's log-mel features, as transformers computes them.
#pragma once

#include <span>

#include "engine/generic/ops/op_call.h"
#include "engine/package/speech_info.h"

namespace hearth {

inline constexpr int kSampleRate = 16000;
inline constexpr int kFrameSamples = kSampleRate / 100;
inline constexpr int kWindowSamples = kWindowFrames * kFrameSamples;

// Returns [1, mel_bins, kWindowFrames]. `samples` is at most one audio window, and is padded with
// silence.
Result<Tensor> LogMelFeatures(std::span<const float> samples, int mel_bins,
                              const OpContext& context);

}  // namespace hearth
