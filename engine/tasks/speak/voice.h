// What a package needs besides its graph in order to speak. voice.fbs is its stored form.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/result.h"

namespace hearth {

// The convention of the graph's inputs.
enum class VoiceKind : uint8_t { kPiper, kKokoro };

namespace voice_input {
inline constexpr char kLengths[] = "input_lengths";  // This and the next two are Piper's.
inline constexpr char kScales[] = "scales";
inline constexpr char kSpeaker[] = "sid";
inline constexpr char kSpeed[] = "speed";  // This and the next are Kokoro's.
inline constexpr char kStyleRow[] = "style_row";
}  // namespace voice_input

// Each of Kokoro's speakers has a style for each number of phonemes below this.
inline constexpr int kStylesPerSpeaker = 510;

struct Speaker {
  std::string name;
  std::string espeak_voice;  // Empty if the graph takes the text's own characters.
  int index = 0;
};

using PhonemeIds = std::vector<int32_t>;

struct Voice {
  static Result<Voice> Decode(Bytes bytes);
  std::vector<std::byte> Encode() const;

  // Refuses values that no voice has. Decode calls it.
  Status Check() const;

  // An empty name gives the first speaker.
  Result<Speaker> FindSpeaker(std::string_view name) const;

  VoiceKind kind = VoiceKind::kPiper;
  int sample_rate = 0;
  std::vector<std::string> languages;
  std::vector<Speaker> speakers;

  // The ids for each phoneme or punctuation mark, including any padding that follows it.
  std::map<std::string, PhonemeIds, std::less<>> symbols;
  PhonemeIds start_ids;
  PhonemeIds end_ids;
  std::string ids_input;  // The name of the graph's input for all of these ids.

  // Piper's input `scales`, at normal speed.
  float noise_scale = 0;
  float length_scale = 1;
  float duration_noise_scale = 0;
};

inline constexpr size_t kMaxSymbolBytes = 16;

}  // namespace hearth
