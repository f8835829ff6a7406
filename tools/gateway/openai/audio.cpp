// OpenAI's routes that transcribe.
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <map>

#include "tools/audio/audio_file.h"
#include "tools/gateway/http/multipart.h"
#include "tools/gateway/routes.h"
#include "tools/transcribe/transcript.h"

namespace hearth::gateway::openai {
namespace {

std::optional<std::string> FormField(const Form& form, std::string_view name) {
  const auto found = form.find(name);
  return found != form.end() ? std::optional<std::string>(found->second) : std::nullopt;
}

AudioFile UploadedAudio(const Form& form) {
  const auto upload = form.find("file");
  if (upload == form.end()) throw ApiError::Invalid("file", "is missing");
  const std::string_view bytes = upload->second;
  UniqueFd copy(memfd_create("upload", MFD_CLOEXEC));
  if (pwrite(copy.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    throw ApiError(500, ErrnoFailure("keep", "the upload").value().message);
  }
  Result<AudioFile> file = AudioFile::Open(std::move(copy), "the file");
  if (!file && file.error().code == ErrorCode::kUnsupported)
    throw ApiError(501, file.error().message);
  return Unwrap(std::move(file));
}

// Gives each event to `take`, up to the finish.
void Transcribe(Exchange& exchange, AudioFile& audio, client::Stream& stream,
                const std::function<void(const hearth_event&)>& take) {
  for (std::vector<float> samples; !(samples = Unwrap(audio.Read())).empty();) {
    Unwrap(stream.WriteAudio(samples.data(), samples.size() * sizeof(float)));
    while (const hearth_event* event = exchange.Poll(stream)) take(*event);
  }
  Unwrap(stream.EndAudio());
  for (bool finished = false; !finished;) {
    const hearth_event& event = exchange.Next(stream);
    finished = event.finish != nullptr;
    take(event);
  }
}

Json UsageOf(double seconds) { return {{"type", "duration"}, {"seconds", seconds}}; }

// How Whisper's own transcriber tells a text that repeats itself.
double CompressionRatio(std::string_view text) {
  uLongf size = compressBound(text.size());
  std::vector<Bytef> packed(size);
  compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

Json DetailsOf(const hearth_event& event, size_t index) {
  const hearth_segment& segment = *event.segment;
  return {{"id", index},
          {"seek", std::lround(segment.window_start_seconds * 100)},
          {"temperature", segment.temperature},
          {"compression_ratio", CompressionRatio({event.text, event.text_size})}};
}

// From what `hearth transcribe --json` prints.
Json InOpenAiShape(Json transcript, const Json& details, bool verbose,
                   const client::SpeechRequest& request) {
  if (!verbose) return {{"text", transcript["text"]}, {"usage", UsageOf(transcript["duration"])}};
  transcript["task"] = request.translate ? "translate" : "transcribe";
  transcript["usage"] = UsageOf(transcript["duration"]);
  if (transcript["language"].is_null()) transcript["language"] = "";
  Json words = Json::array();
  for (size_t index = 0; index < details.size(); ++index) {
    Json& segment = transcript["segments"][index];
    segment.update(details[index]);
    for (const Json& word : Field(segment, "words")) words.push_back(word);
    segment.erase("words");
  }
  if (request.words) transcript["words"] = std::move(words);
  return transcript;
}

void StreamSegments(Exchange& exchange, AudioFile& audio, client::Stream& stream) {
  std::string whole;
  Transcribe(exchange, audio, stream, [&](const hearth_event& event) {
    if (event.segment == nullptr) return;
    const std::string text = event.text + (whole.empty() && event.text[0] == ' ' ? 1 : 0);
    whole += text;
    exchange.SendEvent(Dump({{"type", "transcript.text.delta"}, {"delta", text}}));
  });
  exchange.SendEvent(Dump({{"type", "transcript.text.done"}, {"text", whole}}));
  exchange.SendEvent("[DONE]");
}

bool WantsWords(const Form& form) {
  bool words = false;
  for (const auto& [name, value] : form) {
    if (!name.starts_with("timestamp_granularities")) continue;
    if (value != "segment" && value != "word")
      throw ApiError::Invalid("timestamp_granularities", "may only be segment and word");
    words |= value == "word";
  }
  return words;
}

void ServeSpeech(Exchange& exchange, bool translates) {
  const std::map<std::string, TranscriptFormat> formats = {
      {"json", TranscriptFormat::kJson},
      {"verbose_json", TranscriptFormat::kJson},
      {"text", TranscriptFormat::kText},
      {"srt", TranscriptFormat::kSrt},
      {"vtt", TranscriptFormat::kVtt}};
  const Form form =
      Unwrap(ParseForm(exchange.request().Header("content-type"), exchange.request().body));
  const std::string format = FormField(form, "response_format").value_or("json");
  if (!formats.contains(format))
    throw ApiError::Invalid("response_format", "must be json, verbose_json, text, srt or vtt");
  const bool streams = FormField(form, "stream") == "true", wants_words = WantsWords(form);
  if (wants_words && (format != "verbose_json" || streams))
    throw ApiError::Invalid("timestamp_granularities",
                            "with word needs verbose_json, and no stream");
  const std::optional<std::string> model = FormField(form, "model");
  if (!model) throw ApiError::Invalid("model", "is missing");
  client::Client& daemon = exchange.daemon();
  if (!Unwrap(daemon.ShowModel(*model))->transcribes)
    throw ApiError::Invalid("model", "is no speech model");
  AudioFile audio = UploadedAudio(form);
  exchange.usage.model = *model;
  const client::SpeechRequest request{.model = *model,
                                      .sample_type = HEARTH_FLOAT32,
                                      .sample_rate = static_cast<uint32_t>(audio.rate()),
                                      .channels = static_cast<uint32_t>(audio.channels()),
                                      .language = FormField(form, "language").value_or(""),
                                      .translate = translates,
                                      .initial_prompt = FormField(form, "prompt").value_or(""),
                                      .priority = exchange.Priority(),
                                      .words = wants_words};
  client::Stream stream = Unwrap(daemon.Start(request));
  if (streams) return StreamSegments(exchange, audio, stream);

  Transcript transcript(formats.at(format));
  std::string text;
  Json details = Json::array();
  Transcribe(exchange, audio, stream, [&](const hearth_event& event) {
    if (event.finish != nullptr) text += transcript.End(*event.finish);
    if (event.segment == nullptr) return;
    text += transcript.Add(event);
    details.push_back(DetailsOf(event, details.size()));
  });
  if (!format.ends_with("json"))
    return exchange.response().Send(200, "text/plain; charset=utf-8", text);
  exchange.Reply(InOpenAiShape(Json::parse(text), details, format == "verbose_json", request));
}

}  // namespace

void Transcriptions(Exchange& exchange) { ServeSpeech(exchange, /*translates=*/false); }
void Translations(Exchange& exchange) { ServeSpeech(exchange, /*translates=*/true); }

}  // namespace hearth::gateway::openai
