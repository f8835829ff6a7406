// Whisper's log-mel features, as transformers computes them.
#pragma once

#include <span>

#include "engine/generic/ops/op_call.h"
#include "engine/package/speech_info.h"

namespace hearth {

inline constexpr int kSampleRate = 16000;
inline constexpr int kFrameSamples = kSampleRate / 100;
inline constexpr int kWindowSamples = kWindowFrames * kFrameSamples;
inline constexpr int kPositionSamples = kWindowSamples / kEncoderPositions;

// Returns [1, mel_bins, frames]. `samples` fit in the frames, and are padded with silence.
Result<Tensor> LogMelFeatures(std::span<const float> samples, int mel_bins,
                              const OpContext& context, int frames = kWindowFrames);

}  // namespace hearth
