#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <map>
#include <thread>

#include "engine/base/command_line.h"
#include "tools/cli/terminal.h"
#include "tools/transcribe/audio_file.h"
#include "tools/transcribe/transcript.h"

namespace hearth {
namespace {

struct Arguments {
  client::SpeechRequest request{.sample_type = HEARTH_FLOAT32};
  std::string socket, audio, output;
  TranscriptFormat format = TranscriptFormat::kText;
  bool progress = isatty(STDERR_FILENO) != 0;
};

template <class T>
Result<T> Checked(client::Result<T> result) {
  if (!result) return Fail(ErrorCode::kIo, "{}", result.error().message);
  return std::move(*result);
}

// Decodes on a thread of its own, since reading a recorder's pipe blocks. Samples come out of the
// descriptor.
std::future<Status> StartDecoding(AudioFile file, UniqueFd out) {
  std::packaged_task task([file = std::move(file), out = std::move(out)]() mutable -> Status {
    const UniqueFd closes = std::move(out);
    for (;;) {
      HEARTH_ASSIGN(const std::vector<float> samples, file.Read());
      const Bytes bytes = std::as_bytes(std::span(samples));
      if (bytes.empty() || write(closes.get(), bytes.data(), bytes.size()) < 0) return {};
    }
  });
  std::future<Status> outcome = task.get_future();
  std::thread(std::move(task)).detach();
  return outcome;
}

class Transcriber {
 public:
  Transcriber(const Arguments& arguments, std::optional<double> seconds, client::Client& daemon,
              client::Stream& stream, AtomicFile* output)
      : shows_progress_(arguments.progress),
        seconds_(seconds),
        daemon_(daemon),
        stream_(stream),
        output_(output),
        transcript_(arguments.format) {}
  Transcriber(const Transcriber&) = delete;
  ~Transcriber() { ClearProgress(); }

  Status Run(int samples) {
    std::vector<char> buffer(64 << 10);
    pollfd watched[] = {{daemon_.descriptor(), POLLIN}, {samples, POLLIN}};
    while (!finished_) {
      if (poll(watched, std::size(watched), -1) < 0) continue;
      // Events that came before a failure are still taken, and then the stream gives that.
      static_cast<void>(daemon_.Process());
      if (watched[1].revents != 0) {
        const ssize_t count = read(samples, buffer.data(), buffer.size());
        if (count <= 0) watched[1].fd = -1;
        HEARTH_TRY(
            Checked(count > 0 ? stream_.WriteAudio(buffer.data(), count) : stream_.EndAudio()));
      }
      HEARTH_TRY(TakeEvents());
    }
    return {};
  }

 private:
  Status TakeEvents() {
    while (!finished_) {
      HEARTH_ASSIGN(const hearth_event* event, Checked(stream_.Poll()));
      if (event == nullptr) break;
      finished_ = event->finish != nullptr;
      if (event->segment != nullptr) HEARTH_TRY(Write(transcript_.Add(*event)));
      if (finished_) return Write(transcript_.End(*event->finish));
      ShowProgress(event->transcribed_seconds);
    }
    return {};
  }

  Status Write(const std::string& text) {
    ClearProgress();
    if (output_ != nullptr) return output_->Append(std::as_bytes(std::span(text)));
    cli::Print(text);
    if (std::ferror(stdout) != 0) return Fail(ErrorCode::kIo, "cannot write to standard output");
    return {};
  }

  void ShowProgress(double done) {
    if (!shows_progress_) return;
    const auto clock = [](double seconds) {
      return fmt::format("{}:{:02}", static_cast<int>(seconds) / 60,
                         static_cast<int>(seconds) % 60);
    };
    const std::string line = clock(done) + (seconds_ ? " of " + clock(*seconds_) : "");
    fmt::print(stderr, "\r{}", line);
    shown_ = line.size();
  }

  void ClearProgress() {
    if (shown_ > 0) std::fprintf(stderr, "\r%*s\r", static_cast<int>(std::exchange(shown_, 0)), "");
  }

  const bool shows_progress_;
  const std::optional<double> seconds_;
  client::Client& daemon_;
  client::Stream& stream_;
  AtomicFile* const output_;
  Transcript transcript_;
  size_t shown_ = 0;
  bool finished_ = false;
};

Status Run(Arguments arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  std::optional<AtomicFile> output;
  if (!arguments.output.empty()) {
    if (std::error_code error;
        std::filesystem::equivalent(arguments.audio, arguments.output, error))
      return Fail(ErrorCode::kInvalidArgument, "the output would replace {}", arguments.audio);
    HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(arguments.output));
    output.emplace(std::move(file));
  }
  HEARTH_ASSIGN(client::Client daemon, Checked(client::Client::Connect(arguments.socket)));
  HEARTH_ASSIGN(AudioFile audio, AudioFile::Open(arguments.audio));
  arguments.request.sample_rate = audio.rate();
  arguments.request.channels = audio.channels();
  HEARTH_ASSIGN(client::Stream stream, Checked(daemon.Start(arguments.request)));

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("read", arguments.audio);
  const UniqueFd samples(ends[0]);
  Transcriber transcriber(arguments, audio.seconds(), daemon, stream, output ? &*output : nullptr);
  std::future<Status> decoded = StartDecoding(std::move(audio), UniqueFd(ends[1]));
  HEARTH_TRY(transcriber.Run(samples.get()));
  // What came before any damage is kept.
  if (output) HEARTH_TRY(output->Commit());
  return decoded.get();
}

Result<int> Main(int argc, char** argv) {
  const std::map<std::string, TranscriptFormat> formats = {{"text", TranscriptFormat::kText},
                                                           {"json", TranscriptFormat::kJson},
                                                           {"srt", TranscriptFormat::kSrt},
                                                           {"vtt", TranscriptFormat::kVtt}};
  const std::map<std::string, hearth_priority> priorities = {
      {"interactive", HEARTH_PRIORITY_INTERACTIVE},
      {"normal", HEARTH_PRIORITY_NORMAL},
      {"background", HEARTH_PRIORITY_BACKGROUND}};
  Arguments arguments;
  client::SpeechRequest& request = arguments.request;
  std::string format, priority = "normal";
  CLI::App app("Turns speech into text, through the daemon.", "hearth transcribe");
  app.add_option("NAME", request.model, "The model's name")->required();
  app.add_option("AUDIO", arguments.audio, "A WAV, FLAC, Ogg or MP3 file, or - for standard input");
  app.add_option("--language", request.language, "A code such as en. By default it is detected");
  app.add_flag("--translate", request.translate, "Into English");
  app.add_option("--prompt", request.initial_prompt, "Names and terms, as they should be spelled");
  app.add_flag("!--no-timestamps", request.timestamps, "Make a clip of up to 30 s one segment");
  app.add_flag("--live", request.live, "Transcribe at each pause, not each 30 seconds");
  auto* formatted =
      app.add_option("--format", format, "By default, the output's extension, or text")
          ->transform(CLI::IsMember(formats, CLI::ignore_case));
  app.add_flag_callback(
         "--json", [&] { format = "json"; }, "Print one JSON value")
      ->excludes(formatted);
  app.add_option("-o,--output", arguments.output, "Write to this file");
  app.add_flag("--progress,!--no-progress", arguments.progress,
               "On standard error; by default, if that is a terminal");
  app.add_option("--priority", priority)->check(CLI::IsMember(priorities))->capture_default_str();
  app.add_option("--socket", arguments.socket, "The daemon's socket");
  app.callback([&] {
    if (arguments.audio.empty() && isatty(STDIN_FILENO) != 0) throw CLI::RequiredError("AUDIO");
  });
  app.footer(
      "Examples:\n  hearth transcribe whisper talk.mp3 -o talk.srt\n"
      "  arecord -f cd | hearth transcribe whisper - --live");
  if (const auto status = Parse(app, argc, argv)) return *status;

  if (arguments.audio.empty()) arguments.audio = "-";
  if (format.empty()) {
    format = CLI::detail::to_lower(arguments.output.substr(arguments.output.rfind('.') + 1));
  }
  if (formats.contains(format)) arguments.format = formats.at(format);
  request.priority = priorities.at(priority);
  HEARTH_TRY(Run(std::move(arguments)));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth transcribe", [&] { return hearth::Main(argc, argv); });
}
