#include "tools/wyoming/session.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <chrono>

#include "tools/cli/client_support.h"
#include "tools/wyoming/event.h"
#include "tools/wyoming/models.h"

namespace hearth::wyoming {
namespace {

using Clock = std::chrono::steady_clock;

// For the caller's next event. It covers a slow language model, whose answer is being spoken.
constexpr std::chrono::seconds kIdleTime(120);
constexpr timeval kWriteTime{.tv_sec = 60};
// Closing at once on a caller that is still sending would reset the connection, and lose the error.
constexpr std::chrono::seconds kLingerTime(5);

// Each is about an hour of speech.
constexpr size_t kMaxTextBytes = 64 << 10;
constexpr size_t kMaxAudioBytes = 128 << 20;

// Satellites play a chunk at a time, from small buffers.
constexpr size_t kChunkSamples = 1024;

// Empty if it is absent or null.
Result<std::string> TextAt(const Json& object, const char* key) {
  const Json& text = Field(object, key);
  HEARTH_REQUIRE(text.is_null() || text.is_string(), "{} must be a string", key);
  return text.is_null() ? "" : text.get<std::string>();
}

int MillisecondsUntil(Clock::time_point end) {
  return static_cast<int>(std::max<int64_t>(
      0, std::chrono::ceil<std::chrono::milliseconds>(end - Clock::now()).count()));
}

class Session {
 public:
  Session(int connection, client::Client daemon, const Settings& settings)
      : connection_(connection), daemon_(std::move(daemon)), settings_(settings) {}

  Status Run() {
    for (;;) {
      HEARTH_TRY(TakeAnswers());
      // The next request waits for this one's answer.
      const bool is_answering = request_.stream && request_.has_all_input;
      if (!is_answering) {
        HEARTH_ASSIGN(const std::optional<Event> event, reader_.Next());
        if (event) {
          HEARTH_TRY(Handle(*event));
          last_active_ = Clock::now();
          continue;
        }
      }
      pollfd watched[] = {{connection_, static_cast<short>(is_answering ? POLLRDHUP : POLLIN)},
                          {daemon_.descriptor(), POLLIN}};
      const int ready = poll(watched, std::size(watched),
                             is_answering ? -1 : MillisecondsUntil(last_active_ + kIdleTime));
      HEARTH_REQUIRE(ready != 0, "no event came for {} seconds", kIdleTime.count());
      // The stream gives a failure, after the events that came before it.
      has_lost_daemon_ = !daemon_.Process();
      if (watched[0].revents == 0) continue;
      std::array<char, 16 << 10> buffer;
      const ssize_t count = is_answering ? 0 : recv(connection_, buffer.data(), buffer.size(), 0);
      if (count <= 0) return {};
      reader_.Append({buffer.data(), static_cast<size_t>(count)});
    }
  }

 private:
  enum class Kind { kNone, kTranscription, kSynthesis, kStreamedSynthesis };

  struct OpenRequest {
    Kind kind = Kind::kNone;
    std::optional<client::Stream> stream;
    Json format;  // Of the audio, in either direction.
    size_t input_bytes = 0;
    bool has_all_input = false;
    bool has_begun_audio = false;
    std::string transcript;
  };

  // The protocol has a server drop the events that it does not know.
  Status Handle(const Event& event) {
    const auto& [type, data, payload] = event;
    if (type == "ping") return Send({"pong", data});
    if (type == "describe") {
      HEARTH_ASSIGN(const Models all, ListModels());
      return Send({"info", Describe(Offered(all, settings_.models, "transcribe"),
                                    Offered(all, settings_.models, "speak"))});
    }
    if (type == "transcribe") transcribe_ = data;
    if (type == "audio-start") return StartTranscription(data);
    if (type == "audio-chunk") return AddAudio(data, payload);
    if (type == "audio-stop") {
      // No audio came, so nothing was said.
      return request_.kind == Kind::kNone ? Send({"transcript", {{"text", ""}}})
                                          : EndInput(Kind::kTranscription, type);
    }
    if (type == "synthesize-start") return StartSynthesis(data, Kind::kStreamedSynthesis);
    if (type == "synthesize-chunk") return AddText(data, Kind::kStreamedSynthesis);
    if (type == "synthesize-stop") return EndInput(Kind::kStreamedSynthesis, type);
    // Within a stream it repeats the whole text, for servers that cannot stream.
    if (type != "synthesize" || request_.kind == Kind::kStreamedSynthesis) return {};
    HEARTH_TRY(StartSynthesis(data, Kind::kSynthesis));
    HEARTH_TRY(AddText(data, Kind::kSynthesis));
    return EndInput(Kind::kSynthesis, type);
  }

  Result<Models> ListModels() {
    if (std::exchange(has_lost_daemon_, false)) HEARTH_TRY(Checked(daemon_.Reconnect()));
    return Checked(daemon_.ListModels());
  }

  // Returns the model that `wishes` names, by its `name` or its `language`.
  Result<const hearth_model_info*> Begin(Kind kind, std::string_view task, const Json& wishes) {
    HEARTH_REQUIRE(request_.kind == Kind::kNone, "a request began before the one before it ended");
    HEARTH_REQUIRE(wishes.is_null() || wishes.is_object(), "voice must be an object");
    request_.kind = kind;
    HEARTH_ASSIGN(const std::string name, TextAt(wishes, "name"));
    HEARTH_ASSIGN(const std::string language, TextAt(wishes, "language"));
    HEARTH_ASSIGN(const Models all, ListModels());
    return Choose(Offered(all, settings_.models, task), task, name,
                  language == "auto" ? "" : language);
  }

  Status StartTranscription(const Json& format) {
    const Json wishes = std::exchange(transcribe_, {});
    HEARTH_ASSIGN(const hearth_model_info* model,
                  Begin(Kind::kTranscription, "transcribe", wishes));
    for (const char* key : {"rate", "width", "channels"}) {
      const Json& number = request_.format[key] = Field(format, key);
      HEARTH_REQUIRE(number.is_number_unsigned() && number.get<uint64_t>() <= UINT32_MAX,
                     "the audio's {} must be a positive integer", key);
    }
    HEARTH_REQUIRE(format["width"] == 2, "the audio's width must be 2 bytes");
    client::SpeechRequest speech{.model = model->name,
                                 .sample_rate = format["rate"],
                                 .channels = format["channels"],
                                 .timestamps = false,
                                 .priority = settings_.priority};
    HEARTH_ASSIGN(speech.language, TextAt(wishes, "language"));
    for (const char* key : {"transcript_terms", "transcript_names"}) {
      for (const Json& term : Field(wishes, key)) {
        HEARTH_REQUIRE(term.is_string(), "{} must be strings", key);
        speech.initial_prompt +=
            (speech.initial_prompt.empty() ? "" : ", ") + term.get<std::string>();
      }
    }
    HEARTH_ASSIGN(request_.stream, Checked(daemon_.Start(speech)));
    return {};
  }

  Status AddAudio(const Json& format, const std::string& samples) {
    if (request_.kind == Kind::kNone) HEARTH_TRY(StartTranscription(format));
    HEARTH_ASSIGN(client::Stream * stream, InputFor(Kind::kTranscription, "audio-chunk"));
    for (const auto& [key, value] : request_.format.items())
      HEARTH_REQUIRE(!format.contains(key) || format[key] == value, "the audio's {} has changed",
                     key);
    HEARTH_REQUIRE((request_.input_bytes += samples.size()) <= kMaxAudioBytes,
                   "the audio is longer than the limit of {} bytes", kMaxAudioBytes);
    HEARTH_TRY(Checked(stream->WriteAudio(samples.data(), samples.size())));
    return {};
  }

  Status StartSynthesis(const Json& data, Kind kind) {
    HEARTH_ASSIGN(const std::string text_format, TextAt(data, "text_format"));
    HEARTH_REQUIRE(text_format.empty() || text_format == "text", "text_format must be text");
    HEARTH_ASSIGN(const hearth_model_info* model, Begin(kind, "speak", Field(data, "voice")));
    request_.format = {{"rate", model->sample_rate}, {"width", 2}, {"channels", 1}};
    client::SpeakRequest speak{.model = model->name, .priority = settings_.priority};
    HEARTH_ASSIGN(speak.voice, TextAt(Field(data, "voice"), "speaker"));
    HEARTH_ASSIGN(request_.stream, Checked(daemon_.Start(speak)));
    return {};
  }

  Status AddText(const Json& data, Kind kind) {
    HEARTH_ASSIGN(client::Stream * stream, InputFor(kind, "synthesize-chunk"));
    HEARTH_ASSIGN(const std::string text, TextAt(data, "text"));
    HEARTH_REQUIRE((request_.input_bytes += text.size()) <= kMaxTextBytes,
                   "the text is longer than the limit of {} bytes", kMaxTextBytes);
    HEARTH_TRY(Checked(stream->WriteText(text)));
    return {};
  }

  Status EndInput(Kind kind, std::string_view type) {
    HEARTH_ASSIGN(client::Stream * stream, InputFor(kind, type));
    request_.has_all_input = true;
    HEARTH_TRY(Checked(kind == Kind::kTranscription ? stream->EndAudio() : stream->EndText()));
    return {};
  }

  Result<client::Stream*> InputFor(Kind kind, std::string_view type) {
    HEARTH_REQUIRE(request_.kind == kind && request_.stream, "{} came without its start", type);
    return &*request_.stream;
  }

  // Passes on what the daemon has sent.
  Status TakeAnswers() {
    while (request_.stream) {
      HEARTH_ASSIGN(const hearth_event* event, Checked(request_.stream->Poll()));
      if (event == nullptr) break;
      last_active_ = Clock::now();
      request_.transcript.append(event->text, event->text_size);
      if (event->sound != nullptr)
        HEARTH_TRY(SendSound({event->sound->samples, event->sound->count}));
      if (event->finish == nullptr) continue;
      HEARTH_TRY(SendEnd(*event->finish));
      request_ = {};
    }
    return {};
  }

  Status SendSound(std::span<const int16_t> samples) {
    if (!std::exchange(request_.has_begun_audio, true))
      HEARTH_TRY(Send({"audio-start", request_.format}));
    for (size_t at = 0; at < samples.size(); at += kChunkSamples) {
      const auto chunk = samples.subspan(at, std::min(kChunkSamples, samples.size() - at));
      HEARTH_TRY(Send({"audio-chunk",
                       request_.format,
                       {reinterpret_cast<const char*>(chunk.data()), chunk.size_bytes()}}));
    }
    return {};
  }

  Status SendEnd(const hearth_finish& finish) {
    if (finish.reason == HEARTH_FINISH_CANCELLED)
      return Fail(ErrorCode::kIo, "the daemon ended the request early");
    if (request_.kind == Kind::kTranscription) {
      request_.transcript.erase(0, request_.transcript.find_first_not_of(' '));
      return Send({"transcript",
                   {{"text", request_.transcript},
                    {"language", *finish.language != '\0' ? Json(finish.language) : Json()}}});
    }
    HEARTH_TRY(SendSound({}));
    HEARTH_TRY(Send({"audio-stop"}));
    return request_.kind == Kind::kStreamedSynthesis ? Send({"synthesize-stopped"}) : Status();
  }

  Status Send(const Event& event) const {
    const std::string bytes = Serialize(event);
    if (send(connection_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes)) return {};
    shutdown(connection_, SHUT_RDWR);
    return Fail(ErrorCode::kIo, "the caller has stopped reading");
  }

  const int connection_;
  client::Client daemon_;
  const Settings& settings_;
  EventReader reader_;
  Json transcribe_;  // The data of the `transcribe` event that the next audio belongs to.
  OpenRequest request_;
  Clock::time_point last_active_ = Clock::now();
  bool has_lost_daemon_ = false;
};

void Linger(int connection) {
  const Clock::time_point end = Clock::now() + kLingerTime;
  std::array<char, 16 << 10> ignored;
  for (pollfd readable{connection, POLLIN}; Clock::now() < end;) {
    if (poll(&readable, 1, MillisecondsUntil(end)) <= 0 ||
        recv(connection, ignored.data(), ignored.size(), 0) <= 0)
      return;
  }
}

}  // namespace

void Refuse(int connection, const std::string& code, const std::string& cause) {
  const std::string bytes = Serialize({"error", {{"text", cause}, {"code", code}}});
  send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  shutdown(connection, SHUT_WR);
}

void Serve(const serving::Caller& caller, const Settings& settings) {
  setsockopt(caller.connection, SOL_SOCKET, SO_SNDTIMEO, &kWriteTime, sizeof kWriteTime);
  auto daemon = serving::ConnectFor(caller, settings.daemon_socket);
  if (!daemon) {
    // A caller that may not be here gets no time to hold a thread.
    if (daemon.error().code == HEARTH_ERROR_PERMISSION_DENIED)
      return Refuse(caller.connection, "permission-denied", daemon.error().message);
    Refuse(caller.connection, "unavailable", daemon.error().message);
  } else if (const Status served = Session(caller.connection, std::move(*daemon), settings).Run();
             !served) {
    Refuse(caller.connection, "failed", served.error().message);
  }
  Linger(caller.connection);
}

}  // namespace hearth::wyoming
