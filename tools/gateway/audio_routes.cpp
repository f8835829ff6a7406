// The routes for speech.
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "tools/gateway/routes.h"
#include "tools/transcribe/audio_file.h"
#include "tools/transcribe/transcript.h"

namespace hearth::gateway {
namespace {

std::optional<std::string> FormField(const httplib::Request& request, const std::string& name) {
  if (!request.has_file(name)) return std::nullopt;
  return request.get_file_value(name).content;
}

AudioFile UploadedAudio(const httplib::Request& request) {
  const auto upload = request.files.find("file");
  if (upload == request.files.end()) throw ApiError::Invalid("file", "is missing");
  const std::string& bytes = upload->second.content;
  UniqueFd copy(memfd_create("upload", MFD_CLOEXEC));
  if (pwrite(copy.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    throw ApiError(500, ErrnoFailure("keep", "the upload").value().message);
  }
  return Unwrap(AudioFile::Open(std::move(copy), "the file"));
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

// From what `hearth transcribe --json` prints.
Json InOpenAiShape(Json transcript, bool verbose, bool translates) {
  if (!verbose) return {{"text", transcript["text"]}, {"usage", UsageOf(transcript["duration"])}};
  transcript["task"] = translates ? "translate" : "transcribe";
  transcript["usage"] = UsageOf(transcript["duration"]);
  if (transcript["language"].is_null()) transcript["language"] = "";
  int id = 0;
  for (Json& segment : transcript["segments"]) segment["id"] = id++;
  return transcript;
}

void StreamSegments(const Route& route, AudioFile audio, client::Stream stream) {
  const auto held =
      std::make_shared<std::pair<AudioFile, client::Stream>>(std::move(audio), std::move(stream));
  ReplyWithEvents(route.response, [held, exchange = route.exchange](const SendEvent& send) {
    std::string whole;
    Transcribe(*exchange, held->first, held->second, [&](const hearth_event& event) {
      if (event.segment == nullptr) return;
      const std::string text = event.text + (whole.empty() && event.text[0] == ' ' ? 1 : 0);
      whole += text;
      send({{"type", "transcript.text.delta"}, {"delta", text}});
    });
    send({{"type", "transcript.text.done"}, {"text", whole}});
  });
}

void Serve(const Route& route, bool translates) {
  const std::map<std::string, TranscriptFormat> formats = {
      {"json", TranscriptFormat::kJson},
      {"verbose_json", TranscriptFormat::kJson},
      {"text", TranscriptFormat::kText},
      {"srt", TranscriptFormat::kSrt},
      {"vtt", TranscriptFormat::kVtt}};
  const httplib::Request& form = route.request;
  const std::string format = FormField(form, "response_format").value_or("json");
  if (!formats.contains(format))
    throw ApiError::Invalid("response_format", "must be json, verbose_json, text, srt or vtt");
  const auto [first, end] = form.files.equal_range("timestamp_granularities[]");
  if (std::any_of(first, end, [](const auto& field) { return field.second.content != "segment"; }))
    throw ApiError::Invalid("timestamp_granularities", "may only be segment");
  const std::optional<std::string> model = FormField(form, "model");
  if (!model) throw ApiError::Invalid("model", "is missing");
  client::Client& daemon = route.exchange->daemon();
  if (!Unwrap(daemon.ShowModel(*model))->transcribes)
    throw ApiError::Invalid("model", "is no speech model");
  AudioFile audio = UploadedAudio(form);
  client::Stream stream = Unwrap(daemon.Start(client::SpeechRequest{
      *model, HEARTH_FLOAT32, static_cast<uint32_t>(audio.rate()),
      static_cast<uint32_t>(audio.channels()), FormField(form, "language").value_or(""), translates,
      FormField(form, "prompt").value_or("")}));
  if (FormField(form, "stream") == "true")
    return StreamSegments(route, std::move(audio), std::move(stream));

  Transcript transcript(formats.at(format));
  std::string text;
  Transcribe(*route.exchange, audio, stream, [&](const hearth_event& event) {
    if (event.segment != nullptr) text += transcript.Add(event);
    if (event.finish != nullptr) text += transcript.End(*event.finish);
  });
  if (!format.ends_with("json"))
    return route.response.set_content(text, "text/plain; charset=utf-8");
  Reply(route.response, InOpenAiShape(Json::parse(text), format == "verbose_json", translates));
}

}  // namespace

void Transcriptions(const Route& route) { Serve(route, /*translates=*/false); }
void Translations(const Route& route) { Serve(route, /*translates=*/true); }

}  // namespace hearth::gateway
