// hearthd's arguments.
#include <fcntl.h>
#include <unistd.h>

#include <string>

#include "daemon/config/config.h"
#include "daemon/daemon.h"
#include "engine/base/command_line.h"
#include "engine/base/log.h"
#include "engine/base/thread_pool.h"

namespace hearth {
namespace {

constexpr int kExitFailure = 1;

struct Flags {
  std::string config;
  std::string socket;
  std::string state_dir;
  int threads = 0;
  std::string memory_budget;
  std::optional<DeviceChoice> device;
};

Result<Config> ReadConfig(const Flags& flags) {
  HEARTH_ASSIGN(Config config, LoadConfig(flags.config));
  if (!flags.socket.empty()) config.socket = flags.socket;
  if (!flags.state_dir.empty()) config.state_dir = flags.state_dir;
  if (flags.threads != 0) config.threads = flags.threads;
  config.device = flags.device.value_or(config.device);
  if (!flags.memory_budget.empty()) {
    HEARTH_ASSIGN(config.memory_budget, ParseByteSize(flags.memory_budget));
  }
  return config;
}

// If one of these were closed, a socket could take its number and receive the log.
void FillStandardDescriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int Main(int argc, char** argv) {
  FillStandardDescriptors();
  Flags flags;
  CLI::App app("Serves language models to this device's apps. A flag overrides the configuration.",
               "hearthd");
  app.footer("Example: hearthd --threads 2 --memory-budget 512MiB");
  app.set_version_flag("--version", HEARTH_VERSION);
  app.add_option("--config", flags.config, "Default: ~/.config/hearth/hearthd.toml, if it exists")
      ->type_name("FILE");
  app.add_option("--socket", flags.socket, "Default: $XDG_RUNTIME_DIR/hearth/hearth.sock")
      ->type_name("PATH");
  app.add_option("--state-dir", flags.state_dir, "Default: ~/.local/state/hearth")
      ->type_name("DIR");
  app.add_option("--threads", flags.threads, "Threads that compute; default: one for each CPU")
      ->check(CLI::Range(1, kMaxThreads));
  app.add_option("--memory-budget", flags.memory_budget,
                 "For models, KV caches and all else; default: two thirds of the machine's")
      ->type_name("SIZE")
      ->check([](const std::string& text) {
        const auto bytes = ParseByteSize(text);
        return bytes ? std::string() : bytes.error().message;
      });
  AddChoice(app, "--device", kDeviceChoiceNames, flags.device,
            "Where models run; default: auto, which takes a GPU where that is faster");
  if (const auto status = Parse(app, argc, argv)) return *status;
  const Status served = RunDaemon([&] { return ReadConfig(flags); });
  if (!served) LogLine(LogLevel::kError, served.error().message);
  return served ? 0 : kExitFailure;
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  try {
    return hearth::Main(argc, argv);
  } catch (const std::exception& error) {
    hearth::LogLine(hearth::LogLevel::kError, error.what());
    return hearth::kExitFailure;
  }
}
