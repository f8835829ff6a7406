#include "engine/tasks/speak/voice.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "engine/tasks/speak/voice_generated.h"

namespace hearth {
namespace {

constexpr size_t kMaxSpeakers = 1 << 14;
constexpr size_t kMaxSymbols = 1 << 14;
constexpr size_t kMaxIdsOfSymbol = 16;
constexpr size_t kMaxNameBytes = 128;

// The name becomes an argument of espeak-ng, which would also take a path.
bool IsEspeakVoice(std::string_view name) {
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_+/").find(letter) != std::string::npos;
  };
  return name.size() <= kMaxNameBytes && std::isalpha(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_allowed);
}

PhonemeIds IdsOf(const flatbuffers::Vector<int32_t>& ids) { return {ids.begin(), ids.end()}; }

// Tables may share their strings and vectors, so a small buffer could otherwise decode to a large
// Voice.
bool IsWithinLimits(const voice_format::Voice& stored) {
  const auto all = [](const auto* items, size_t most, const auto& test) {
    return items->size() <= most && std::all_of(items->begin(), items->end(), test);
  };
  const auto is_short = [](const flatbuffers::String* text) {
    return text->size() <= kMaxNameBytes;
  };
  return all(stored.languages(), kMaxSpeakers, is_short) &&
         all(stored.speakers(), kMaxSpeakers,
             [&](const auto* one) {
               return is_short(one->name()) && is_short(one->espeak_voice());
             }) &&
         all(stored.symbols(), kMaxSymbols, [&](const auto* one) {
           return is_short(one->text()) && one->ids()->size() <= kMaxIdsOfSymbol;
         });
}

}  // namespace

Result<Voice> Voice::Decode(Bytes bytes) {
  const Failure damaged = Fail(ErrorCode::kBadFile, "the voice's tables are damaged");
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  // The verifier asserts the upper bound, and reads the identifier before it checks the size.
  if (bytes.size() < 12 || bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      reinterpret_cast<uintptr_t>(data) % alignof(uint32_t) != 0) {
    return damaged;
  }
  flatbuffers::Verifier verifier(data, bytes.size());
  if (!voice_format::VerifyVoiceBuffer(verifier)) return damaged;
  const voice_format::Voice& stored = *voice_format::GetVoice(data);
  if (stored.kind() > static_cast<int>(VoiceKind::kKokoro))
    return Fail(ErrorCode::kUnsupported, "the voice is of a newer kind; upgrade Hearth");
  if (!IsWithinLimits(stored)) return damaged;
  Voice voice{.kind = static_cast<VoiceKind>(stored.kind()),
              .sample_rate = stored.sample_rate(),
              .start_ids = IdsOf(*stored.start_ids()),
              .end_ids = IdsOf(*stored.end_ids()),
              .ids_input = stored.ids_input()->str(),
              .noise_scale = stored.noise_scale(),
              .length_scale = stored.length_scale(),
              .duration_noise_scale = stored.duration_noise_scale()};
  for (const auto* code : *stored.languages()) voice.languages.push_back(code->str());
  for (const auto* one : *stored.speakers())
    voice.speakers.push_back({one->name()->str(), one->espeak_voice()->str(), one->index()});
  for (const auto* one : *stored.symbols()) voice.symbols[one->text()->str()] = IdsOf(*one->ids());
  if (const Status sound = voice.Check(); !sound)
    return Fail(ErrorCode::kBadFile, "the voice's tables are damaged: {}", sound.error().message);
  return voice;
}

std::vector<std::byte> Voice::Encode() const {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<flatbuffers::String>> codes;
  std::vector<flatbuffers::Offset<voice_format::Speaker>> stored_speakers;
  std::vector<flatbuffers::Offset<voice_format::Symbol>> stored_symbols;
  codes.reserve(languages.size());
  stored_speakers.reserve(speakers.size());
  stored_symbols.reserve(symbols.size());
  for (const std::string& code : languages) codes.push_back(builder.CreateString(code));
  for (const auto& [name, espeak_voice, index] : speakers) {
    stored_speakers.push_back(
        voice_format::CreateSpeakerDirect(builder, name.c_str(), espeak_voice.c_str(), index));
  }
  for (const auto& [text, ids] : symbols)
    stored_symbols.push_back(voice_format::CreateSymbolDirect(builder, text.c_str(), &ids));
  voice_format::FinishVoiceBuffer(
      builder, voice_format::CreateVoiceDirect(builder, static_cast<uint8_t>(kind), sample_rate,
                                               &codes, &stored_speakers, &stored_symbols,
                                               &start_ids, &end_ids, ids_input.c_str(), noise_scale,
                                               length_scale, duration_noise_scale));
  const Bytes bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

Status Voice::Check() const {
  const auto is_text = [](const std::string& text, size_t most_bytes) {
    return !text.empty() && text.size() <= most_bytes && text.find('\0') == std::string::npos;
  };
  HEARTH_REQUIRE(sample_rate >= 4000 && sample_rate <= 384000,
                 "the sample rate is {}, and must be from 4000 to 384000", sample_rate);
  HEARTH_REQUIRE(!speakers.empty() && speakers.size() <= kMaxSpeakers,
                 "there must be 1 to {} speakers", kMaxSpeakers);
  for (const auto& [name, espeak_voice, index] : speakers) {
    HEARTH_REQUIRE(is_text(name, kMaxNameBytes) && index >= 0,
                   "a speaker needs a name of 1 to {} bytes, and a number from 0", kMaxNameBytes);
    HEARTH_REQUIRE(espeak_voice.empty() || IsEspeakVoice(espeak_voice),
                   "{:?} is not a name that espeak-ng has for a voice", espeak_voice);
  }
  for (const std::string& code : languages)
    HEARTH_REQUIRE(is_text(code, kMaxNameBytes), "{:?} is not a language's code", code);
  HEARTH_REQUIRE(symbols.size() <= kMaxSymbols, "there are over {} phonemes", kMaxSymbols);
  for (const auto& [text, ids] : symbols) {
    HEARTH_REQUIRE(is_text(text, kMaxSymbolBytes) && ids.size() <= kMaxIdsOfSymbol,
                   "the phoneme {:?} must have 1 to {} bytes, and at most {} ids", text,
                   kMaxSymbolBytes, kMaxIdsOfSymbol);
  }
  HEARTH_REQUIRE(std::max(start_ids.size(), end_ids.size()) <= kMaxIdsOfSymbol,
                 "at most {} ids may start or end a sentence", kMaxIdsOfSymbol);
  HEARTH_REQUIRE(std::isfinite(noise_scale + length_scale + duration_noise_scale) &&
                     noise_scale >= 0 && duration_noise_scale >= 0 && length_scale > 0,
                 "the length scale must be above 0, and the noise scales at least 0");
  return {};
}

Result<Speaker> Voice::FindSpeaker(std::string_view name) const {
  const auto found =
      name.empty() ? speakers.begin() : std::ranges::find(speakers, name, &Speaker::name);
  if (found != speakers.end()) return *found;
  constexpr size_t kListed = 8;
  std::vector<std::string_view> names;
  for (const Speaker& speaker : std::span(speakers).first(std::min(kListed, speakers.size())))
    names.push_back(speaker.name);
  return Fail(ErrorCode::kInvalidArgument, "the model has no voice {:?}; it has {}{}",
              name.substr(0, kMaxNameBytes), fmt::join(names, ", "),
              speakers.size() > kListed ? ", and more that hearth show lists" : "");
}

}  // namespace hearth
