#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <thread>

#include "engine/base/command_line.h"
#include "ipc/client/hearth.hpp"
#include "tools/audio/audio_file.h"
#include "tools/audio/byte_source.h"
#include "tools/cli/client_support.h"
#include "tools/cli/terminal.h"
#include "tools/transcribe/destination.h"
#include "tools/transcribe/transcript.h"

namespace hearth {
namespace {

struct Arguments {
  client::SpeechRequest request{.sample_type = HEARTH_FLOAT32};
  std::string socket, audio, output;
  TranscriptFormat format = TranscriptFormat::kText;
  bool progress = isatty(STDERR_FILENO) != 0;
};

std::atomic<bool> interrupted = false;
std::atomic<int> interruption = -1;  // Readable from then on, and open until the program ends.

// The second Ctrl-C ends the program at once.
void CatchFirstInterrupt() {
  struct sigaction action {};
  action.sa_handler = [](int) {
    interrupted = true;
    eventfd_write(interruption, 1);
  };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
}

// Decodes on a thread of its own, since reading a recorder's pipe blocks. Samples come out of the
// descriptor.
std::future<Status> StartDecoding(AudioFile file, UniqueFd out) {
  std::packaged_task task([file = std::move(file), out = std::move(out)]() mutable -> Status {
    const UniqueFd closes = std::move(out);
    for (;;) {
      HEARTH_ASSIGN(const std::vector<float> samples, file.Read());
      const Bytes bytes = std::as_bytes(std::span(samples));
      if (bytes.empty() || !WriteAll(closes.get(), bytes)) return {};
    }
  });
  std::future<Status> outcome = task.get_future();
  std::thread(std::move(task)).detach();
  return outcome;
}

class Transcriber {
 public:
  Transcriber(const Arguments& arguments, std::optional<double> seconds, client::Client& daemon,
              client::Stream& stream, Destination& output)
      : shows_progress_(arguments.progress),
        seconds_(seconds),
        daemon_(daemon),
        stream_(stream),
        output_(output),
        transcript_(arguments.format) {}
  Transcriber(const Transcriber&) = delete;
  ~Transcriber() { ClearProgress(); }

  // Gives up once `cancel` is readable, unless that is -1.
  Status Run(int samples, int cancel) {
    std::vector<char> buffer(64 << 10);
    pollfd watched[] = {{daemon_.descriptor(), POLLIN}, {samples, POLLIN}, {cancel, POLLIN}};
    while (!finished_) {
      if (poll(watched, std::size(watched), -1) < 0) continue;
      // Events that came before a failure are still taken, and then the stream gives that.
      static_cast<void>(daemon_.Process());
      Status sent;
      if (watched[2].revents != 0) {
        sent = Fail(ErrorCode::kIo, "interrupted");
      } else if (watched[1].revents != 0) {
        const ssize_t count = read(samples, buffer.data(), buffer.size());
        if (count <= 0) watched[1].fd = -1;
        const auto written =
            Checked(count > 0 ? stream_.WriteAudio(buffer.data(), count) : stream_.EndAudio());
        if (!written) sent = Failure(written.error());
      }
      HEARTH_TRY(TakeEvents());
      HEARTH_TRY(sent);
    }
    return {};
  }

  // After a failure, makes a valid document of the segments so far.
  Status EndEarly() {
    if (finished_ || transcript_.empty()) return {};
    return Write(
        transcript_.End({.language = language_.c_str(), .audio_seconds = transcribed_seconds_}));
  }

  bool heard_speech() const { return !transcript_.empty(); }

 private:
  Status TakeEvents() {
    while (!finished_) {
      HEARTH_ASSIGN(const hearth_event* event, Checked(stream_.Poll()));
      if (event == nullptr) break;
      finished_ = event->finish != nullptr;
      if (const hearth_segment* segment = event->segment) {
        language_ = segment->language;
        transcribed_seconds_ = std::max(transcribed_seconds_, segment->end_seconds);
        HEARTH_TRY(Write(transcript_.Add(*event)));
      }
      if (finished_) return Write(transcript_.End(*event->finish));
      transcribed_seconds_ = std::max(transcribed_seconds_, event->transcribed_seconds);
      ShowProgress(transcribed_seconds_);
    }
    return {};
  }

  Status Write(const std::string& text) {
    ClearProgress();
    return output_.Write(text);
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
  Destination& output_;
  Transcript transcript_;
  size_t shown_ = 0;
  bool finished_ = false;
  std::string language_;  // Of the last segment.
  double transcribed_seconds_ = 0;
};

Status Run(Arguments arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  if (std::error_code error; std::filesystem::equivalent(arguments.audio, arguments.output, error))
    return Fail(ErrorCode::kInvalidArgument, "the output would replace {}", arguments.audio);
  HEARTH_ASSIGN(Destination output, Destination::Open(arguments.output));
  HEARTH_ASSIGN(client::Client daemon, Checked(client::Client::Connect(arguments.socket)));
  interruption = eventfd(0, EFD_CLOEXEC);
  if (interruption < 0) return ErrnoFailure("read", arguments.audio);
  HEARTH_ASSIGN(AudioFile audio,
                AudioFile::Open(arguments.audio, {arguments.request.live, interruption}));
  arguments.request.sample_rate = audio.rate();
  arguments.request.channels = audio.channels();
  HEARTH_ASSIGN(client::Stream stream, Checked(daemon.Start(arguments.request)));

  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("read", arguments.audio);
  const UniqueFd samples(ends[0]);
  Transcriber transcriber(arguments, audio.seconds(), daemon, stream, output);
  // Ctrl-C is how a recording ends, but it leaves a file unfinished.
  const bool is_recording = audio.streams();
  CatchFirstInterrupt();
  std::future<Status> decoded = StartDecoding(std::move(audio), UniqueFd(ends[1]));
  Status outcome = transcriber.Run(samples.get(), is_recording ? -1 : interruption.load());
  if (outcome && !(is_recording && interrupted)) outcome = decoded.get();
  if (outcome) return output.Commit();
  if (!transcriber.heard_speech() || !transcriber.EndEarly()) return outcome;
  return output.Salvage(outcome.error());
}

Result<int> Main(int argc, char** argv) {
  const std::map<std::string, TranscriptFormat> formats = {{"text", TranscriptFormat::kText},
                                                           {"json", TranscriptFormat::kJson},
                                                           {"srt", TranscriptFormat::kSrt},
                                                           {"vtt", TranscriptFormat::kVtt}};
  const auto priorities = Priorities();
  Arguments arguments;
  client::SpeechRequest& request = arguments.request;
  std::string format, priority = "normal";
  CLI::App app("Turns speech into text, through the daemon.", "hearth transcribe");
  app.add_option("NAME", request.model, "The model's name")->required();
  app.add_option("AUDIO", arguments.audio,
                 "A WAV, FLAC, Ogg, MP3, M4A or WebM file, or - for standard input");
  app.add_option("--language", request.language, "A code such as en. By default it is detected");
  app.add_flag("--translate", request.translate, "Into English");
  app.add_option("--prompt", request.initial_prompt, "Names and terms, as they should be spelled");
  app.add_flag("!--no-timestamps", request.timestamps, "Make a clip of up to 30 s one segment");
  app.add_flag("--live", request.live, "Transcribe at each pause, not each 30 seconds");
  app.add_flag("--words", request.words, "In the JSON, give each word's times");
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
  if (request.words && arguments.format != TranscriptFormat::kJson) {
    fmt::print(stderr,
               "hearth transcribe: --words needs --json, or an output that ends in .json\n");
    return 2;
  }
  request.priority = priorities.at(priority);
  request.initial_prompt = cli::Plain(request.initial_prompt);
  HEARTH_TRY(Run(std::move(arguments)));
  return 0;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  const int status =
      hearth::RunProgram("hearth transcribe", [&] { return hearth::Main(argc, argv); });
  // Only death by the signal stops a shell's loop over files.
  if (status != 0 && hearth::interrupted) std::raise(SIGINT);
  return status;
}
