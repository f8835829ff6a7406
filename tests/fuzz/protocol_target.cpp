// A whole daemon in this process, so that its coverage guides the fuzzer.
#include <poll.h>

#include <array>
#include <csignal>
#include <thread>

#include "daemon/daemon.h"
#include "ipc/framing.h"
#include "ipc/hearth.pb.h"
#include "ipc/socket.h"
#include "tests/fuzz/targets.h"

namespace hearth::fuzz {
namespace {

constexpr const char* kSocket = "socket";

// A request may rightly go on, or wait for audio. Closing the connection then cancels it.
constexpr int kQuietMilliseconds = 20;

class PrivateDaemon {
 public:
  PrivateDaemon() : thread_(Serve) {
    while (!UniqueFd(ipc::ConnectTo(kSocket))) std::this_thread::yield();
  }
  ~PrivateDaemon() { std::raise(SIGTERM); }

 private:
  static void Serve() {
    const Status served = RunDaemon([] {
      return Config{.socket = kSocket,
                    .state_dir = "state",
                    .threads = 1,
                    .memory_budget = uint64_t{4} << 30,
                    .snapshot_quota = 1 << 20,
                    .model_dir = kModels,
                    .log_level = LogLevel::kError};
    });
    Require(served.has_value(), served ? "" : served.error().message);
  }

  std::jthread thread_;
};

// A byte gives the length of each message, which survives mutation better than a frame's four.
// After a zero, the rest goes as it is.
std::string Framed(std::string_view data, int& requests) {
  std::string frames;
  for (; !data.empty() && data[0] != 0; ++requests) {
    const std::string_view message = data.substr(1, static_cast<uint8_t>(data[0]));
    frames.append({static_cast<char>(message.size()), 0, 0, 0}).append(message);
    data.remove_prefix(1 + message.size());
  }
  return frames.append(data.substr(data.empty() ? 0 : 1));
}

}  // namespace

void Protocol(std::string_view data) {
  // Not static, so that at exit it stops before the statics that it uses are destroyed.
  thread_local const PrivateDaemon daemon;
  const UniqueFd socket(ipc::ConnectTo(kSocket));
  Require(static_cast<bool>(socket), "the daemon is gone");
  int open = 0;
  ipc::SendSome(socket.get(), Framed(data, open));
  ipc::FrameReader reader(ipc::kMaxEventBytes);
  std::array<char, 4096> buffer{};
  for (pollfd watched{socket.get(), POLLIN};
       open > 0 && poll(&watched, 1, kQuietMilliseconds) > 0;) {
    const ssize_t size = ipc::ReceiveSome(socket.get(), buffer);
    if (size <= 0) return;
    reader.Append({buffer.data(), static_cast<size_t>(size)});
    ipc::Event event;
    using enum ipc::FrameReader::Outcome;
    for (auto outcome = reader.Next(event); outcome != kIncomplete; outcome = reader.Next(event)) {
      Require(outcome == kMessage, "the daemon sent a bad frame");
      open -= event.last() ? 1 : 0;
    }
  }
}

}  // namespace hearth::fuzz
