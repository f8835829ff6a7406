// `hearth speak`.
#include <poll.h>
#include <unistd.h>

#include <array>

#include "engine/base/extension.h"
#include "engine/base/file.h"
#include "tools/cli/client_support.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

constexpr size_t kPieceBytes = 4096;

struct WavHeader {
  // What sox writes for a length that is not known yet. Every player reads on to the end.
  static constexpr uint32_t kUnknownBytes = 0x7FFFF000;

  WavHeader(uint32_t sample_rate, uint32_t bytes)
      : file_bytes(bytes + 36),
        rate(sample_rate),
        bytes_per_second(2 * sample_rate),
        data_bytes(bytes) {}

  Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }

  std::array<char, 4> riff = {'R', 'I', 'F', 'F'};
  uint32_t file_bytes;
  std::array<char, 8> wave = {'W', 'A', 'V', 'E', 'f', 'm', 't', ' '};
  uint32_t format_bytes = 16;
  uint16_t coding = 1, channels = 1;
  uint32_t rate, bytes_per_second;
  uint16_t frame_bytes = 2, bits = 16;
  std::array<char, 4> data = {'d', 'a', 't', 'a'};
  uint32_t data_bytes;
};

// Writes to standard output as the sound comes, or to a file that appears once it is whole.
class WavWriter {
 public:
  explicit WavWriter(uint32_t rate) : rate_(rate) {}

  Status Open(const std::string& path) {
    if (path.empty()) return {};
    return AtomicFile::Create(path).map([&](AtomicFile file) { file_.emplace(std::move(file)); });
  }

  // The header waits for the first sound, so that a refused request prints nothing.
  Status Add(Bytes samples) {
    if (!std::exchange(has_begun_, true))
      HEARTH_TRY(Write(WavHeader(rate_, WavHeader::kUnknownBytes).bytes()));
    return Write(samples);
  }

  Status Finish() {
    HEARTH_TRY(Add({}));
    if (!file_) return {};
    const uint64_t bytes =
        std::min<uint64_t>(file_->size() - sizeof(WavHeader), WavHeader::kUnknownBytes);
    HEARTH_TRY(file_->Overwrite(0, WavHeader(rate_, bytes).bytes()));
    return file_->Commit();
  }

 private:
  Status Write(Bytes bytes) {
    if (bytes.empty()) return {};
    if (file_) return file_->Append(bytes);
    if (std::fwrite(bytes.data(), bytes.size(), 1, stdout) == 1 && std::fflush(stdout) == 0)
      return {};
    return ErrnoFailure("write to", "standard output");
  }

  const uint32_t rate_;
  std::optional<AtomicFile> file_;
  bool has_begun_ = false;
};

// Passes on what standard input has now. Returns whether it has ended. `held` is a CR or the start
// of a byte-order mark, whose meaning depends on the bytes after it.
Result<bool> ForwardText(client::Stream& stream, std::string& held) {
  std::array<char, kPieceBytes> buffer;
  const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, buffer.data(), buffer.size()));
  if (count < 0) return ErrnoFailure("read", "standard input");
  std::string text = std::exchange(held, "").append(buffer.data(), count);
  for (const std::string_view start : {"\r", "\xEF", "\xEF\xBB"}) {
    if (count > 0 && text.ends_with(start)) held = start;
  }
  text.resize(text.size() - held.size());
  HEARTH_TRY(Checked(stream.WriteText(PlainLines(text))));
  if (count == 0) HEARTH_TRY(Checked(stream.EndText()));
  return count == 0;
}

Status SpeakInput(client::Client& daemon, const Options& options) {
  HEARTH_ASSIGN(const hearth_model_info* model, Checked(daemon.ShowModel(options.model)));
  const uint32_t rate = model->sample_rate;
  WavWriter output(rate);
  HEARTH_TRY(output.Open(options.output_path));
  HEARTH_ASSIGN(client::Stream stream,
                Checked(daemon.Start(client::SpeakRequest{.model = options.model,
                                                          .voice = options.voice,
                                                          .speed = options.speed.value_or(1),
                                                          .seed = options.request.seed,
                                                          .priority = options.request.priority})));
  bool has_ended = false;
  for (std::string held;;) {
    HEARTH_ASSIGN(const hearth_event* event, Checked(stream.Poll()));
    if (event == nullptr) {
      // A write that waited for room would keep back the sound of a long text.
      const bool reads = !has_ended && stream.room() >= kPieceBytes + held.size();
      pollfd watched[] = {{daemon.descriptor(), POLLIN}, {reads ? STDIN_FILENO : -1, POLLIN}};
      if (poll(watched, std::size(watched), -1) < 0) continue;
      // The stream gives a failure, after the events that came before it.
      static_cast<void>(daemon.Process());
      if (watched[0].revents != 0 || watched[1].revents == 0) continue;
      HEARTH_ASSIGN(has_ended, ForwardText(stream, held));
    } else if (const hearth_sound* sound = event->sound) {
      HEARTH_TRY(output.Add(std::as_bytes(std::span(sound->samples, sound->count))));
    } else if (const hearth_finish* finish = event->finish) {
      if (finish->reason != HEARTH_FINISH_STOP)
        return Fail(ErrorCode::kIo, "the daemon ended the request early");
      HEARTH_REQUIRE(finish->audio_seconds > 0, "standard input has nothing to say");
      HEARTH_TRY(output.Finish());
      if (options.json) Print(SpokenJson(*finish, rate));
      return {};
    }
  }
}

}  // namespace

int Speak(client::Client& daemon, const Options& options) {
  const Path path = options.output_path;
  const char* misuse = nullptr;
  if (path.empty() && options.json) misuse = "--json needs -o FILE.wav for the sound";
  if (path.empty() && isatty(STDOUT_FILENO) != 0)
    misuse = "pass -o FILE.wav, or pipe the sound to a player such as aplay";
  if (path.has_extension() && !HasExtension(path, ".wav"))
    misuse = "the output is WAV, so its name must end in .wav";
  if (misuse != nullptr) {
    Complain(misuse);
    return kExitUsage;
  }
  const Status spoken = SpeakInput(daemon, options);
  return spoken ? kExitSuccess : Complain(spoken.error().message);
}

}  // namespace hearth::cli
