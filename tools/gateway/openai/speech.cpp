// OpenAI's route that speaks.
#include <algorithm>

#include "tools/audio/codecs.h"
#include "tools/gateway/base64.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway::openai {
namespace {

// OpenAI's rate. Its `pcm` has no header, so clients assume it.
constexpr int kSpeechRate = 24'000;

struct SpeechFormat {
  std::string_view name;
  std::string_view media_type;
  Encoding encoding;
};

constexpr SpeechFormat kSpeechFormats[] = {
    {"mp3", "audio/mpeg", {"mp3", "libmp3lame", kSpeechRate}},
    {"opus", "audio/ogg", {"ogg", "libopus", kSpeechRate}},
    {"aac", "audio/aac", {"adts", "aac", kSpeechRate}},
    {"flac", "audio/flac", {"flac", "flac", kSpeechRate}},
    {"wav", "audio/wav", {"wav", "pcm_s16le", kSpeechRate}},
    {"pcm", "audio/pcm", {"s16le", "pcm_s16le", kSpeechRate}}};

constexpr std::string_view kOpenAiVoices[] = {"alloy", "ash",     "ballad", "cedar", "coral",
                                              "echo",  "fable",   "marin",  "nova",  "onyx",
                                              "sage",  "shimmer", "verse"};

// Clients must name a voice, and many offer only OpenAI's. Such a name stands for the model's voice
// that ends in it, as Kokoro's af_alloy does, or else for the model's first.
std::string VoiceOf(const Json& body, const hearth_model_info& model) {
  const Json& given = Field(body, "voice");
  std::string name = given.is_object() ? Required<std::string>(given, "id")
                                       : Optional<std::string>(body, "voice").value_or("");
  const std::span voices(model.voices, model.voice_count);
  if (std::ranges::count(voices, name) > 0 || std::ranges::count(kOpenAiVoices, name) == 0)
    return name;
  const auto found = std::ranges::find_if(
      voices, [&](std::string_view voice) { return voice.ends_with("_" + name); });
  return found != voices.end() ? *found : "";
}

// A failure to encode is never the request's fault.
template <class T>
T Encoded(Result<T> result) {
  if (!result)
    throw ApiError(result.error().code == ErrorCode::kUnsupported ? 501 : 500,
                   "cannot encode speech: " + result.error().message);
  return std::move(*result);
}

}  // namespace

void Speech(Exchange& exchange) {
  const Json body = exchange.JsonBody();
  RefuseUnsupported(body, {"instructions"});
  const SpeechFormat* format = std::ranges::find(
      kSpeechFormats, Optional<std::string>(body, "response_format").value_or("mp3"),
      &SpeechFormat::name);
  if (format == std::end(kSpeechFormats))
    throw ApiError::Invalid("response_format", "must be mp3, opus, aac, flac, wav or pcm");
  const std::string framing = Optional<std::string>(body, "stream_format").value_or("audio");
  if (framing != "audio" && framing != "sse")
    throw ApiError::Invalid("stream_format", "must be audio or sse");
  const std::string name = Required<std::string>(body, "model");
  const hearth_model_info& model = *Unwrap(exchange.daemon().ShowModel(name));
  if (model.sample_rate == 0) throw ApiError::Invalid("model", "does not speak");
  const client::SpeakRequest request{name,
                                     Required<std::string>(body, "input"),
                                     VoiceOf(body, model),
                                     Optional<float>(body, "speed").value_or(1),
                                     Optional<int64_t>(body, "seed"),
                                     exchange.Priority(body)};
  const auto encoder = Encoded(
      Encoded(LoadCodecs())->open_encoder(format->encoding, static_cast<int>(model.sample_rate)));
  client::Stream stream = Unwrap(exchange.daemon().Start(request));
  exchange.usage.model = name;

  const auto send = [&](const std::string& bytes) {
    if (bytes.empty()) return;
    if (framing == "audio") return exchange.Stream(format->media_type, bytes);
    exchange.SendEvent(Dump(
        {{"type", "speech.audio.delta"}, {"audio", ToBase64(std::as_bytes(std::span(bytes)))}}));
  };
  const hearth_event* event = &exchange.Next(stream);
  for (; event->finish == nullptr; event = &exchange.Next(stream)) {
    if (const hearth_sound* sound = event->sound)
      send(Encoded(encoder->Write({sound->samples, sound->count})));
  }
  if (event->finish->audio_seconds == 0) throw ApiError::Invalid("input", "has nothing to say");
  send(Encoded(encoder->Finish()));
  if (framing == "audio") return;
  const uint32_t tokens = event->finish->prompt_tokens;
  exchange.SendEvent(Dump(
      {{"type", "speech.audio.done"},
       {"usage", {{"input_tokens", tokens}, {"output_tokens", 0}, {"total_tokens", tokens}}}}));
}

}  // namespace hearth::gateway::openai
