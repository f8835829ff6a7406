#include "engine/tasks/speak/synthesis.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

// So that a sentence that is nearly silent does not become loud noise.
constexpr float kQuietestPeak = 0.01f;

Tensor OneInteger(int64_t value) { return Tensor::Of<int64_t>({1}, {value}); }

std::vector<NamedTensor> InputsFor(const GenericProgram& graph, const Voice& voice,
                                   const SpeakingOptions& options, const PhonemeIds& ids) {
  const int64_t count = std::ssize(ids), speaker = options.speaker.index;
  std::vector<NamedTensor> inputs = {
      {voice.ids_input, Tensor::Of<int64_t>({1, count}, {ids.begin(), ids.end()})}};
  if (voice.kind == VoiceKind::kKokoro) {
    const int64_t phonemes = count - std::ssize(voice.start_ids) - std::ssize(voice.end_ids);
    inputs.push_back({voice_input::kStyleRow, OneInteger(speaker * kStylesPerSpeaker + phonemes)});
    inputs.push_back({voice_input::kSpeed, Tensor::Of<float>({1}, {options.speed})});
    return inputs;
  }
  inputs.push_back({voice_input::kLengths, OneInteger(count)});
  inputs.push_back({voice_input::kScales,
                    Tensor::Of<float>({3}, {voice.noise_scale, voice.length_scale / options.speed,
                                            voice.duration_noise_scale})});
  if (std::ranges::count(graph.inputs, voice_input::kSpeaker, &Port::name) > 0)
    inputs.push_back({voice_input::kSpeaker, OneInteger(speaker)});
  return inputs;
}

}  // namespace

Result<Synthesis> Synthesis::Start(const GenericProgram& graph, const Voice& voice,
                                   const SpeakingOptions& options, const PhonemeIds& ids,
                                   OpContext context) {
  context.seed = options.seed;
  HEARTH_ASSIGN(GenericRun run,
                GenericRun::Start(graph, context, InputsFor(graph, voice, options, ids)));
  return Synthesis(std::move(run), context.memory, voice.kind == VoiceKind::kPiper);
}

Result<Tensor> Synthesis::Samples() const {
  HEARTH_ASSIGN(const std::vector<NamedTensor> outputs, run_.Outputs());
  if (outputs.empty() || HeldAs(outputs[0].tensor.type()) != ElementType::kFloat32)
    return Fail(ErrorCode::kBadFile, "the voice's first output is not a waveform of floats");
  const std::span<const float> wave(outputs[0].tensor.data<float>(), outputs[0].tensor.size());
  float peak = kQuietestPeak;
  for (const float sample : wave) {
    if (!std::isfinite(sample))
      return Fail(ErrorCode::kNumerical, "the voice gave samples that are not finite");
    peak = std::max(peak, std::abs(sample));
  }
  HEARTH_ASSIGN(Tensor samples, memory_.Allocate(ElementType::kInt16, {std::ssize(wave)}));
  constexpr float kLoudest = INT16_MAX;
  const float gain = normalizes_ ? kLoudest / peak : kLoudest;
  std::ranges::transform(wave, samples.data<int16_t>(), [&](float sample) {
    return static_cast<int16_t>(std::clamp(sample * gain, -kLoudest, kLoudest));
  });
  return samples;
}

}  // namespace hearth
