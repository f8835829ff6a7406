#include "daemon/daemon.h"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <utility>

#include "daemon/net/event_loop.h"
#include "daemon/net/listener.h"
#include "daemon/net/pressure_watch.h"
#include "daemon/net/server.h"
#include "daemon/requests/service.h"

namespace hearth {
namespace {

using ConfigReader = std::function<Result<Config>()>;

// glibc would raise its own threshold after one large request, and then keep that much for good.
constexpr int kMallocMapBytes = 512 << 10;

// So that a slow step or two miss no deadline.
constexpr int kChecksPerWatchdogPeriod = 4;

Result<Config> ReadSettled(const ConfigReader& read_config, const Machine& machine) {
  HEARTH_ASSIGN(Config config, read_config());
  HEARTH_TRY(ApplyDefaults(machine, config));
  HEARTH_ASSIGN(config.kernel_set, ResolveKernelSet(config.kernel_set));
  return config;
}

// From being ready to having stopped, and what systemd hears of that. Belongs to the loop's thread.
class Lifecycle {
 public:
  Lifecycle(EventLoop& loop, Service& service, Config config, const ConfigReader& read_config)
      : loop_(loop), service_(service), config_(std::move(config)), read_config_(read_config) {}

  Status Run(Listener listener) {
    const std::string address = listener.Describe();
    HEARTH_ASSIGN(
        server_, Server::Start(loop_, std::move(listener), service_, [this] { NoticeActivity(); }));
    ConfigureServer();
    for (const int number : {SIGTERM, SIGINT})
      HEARTH_TRY(loop_.OnSignal(number, [this] { Drain(); }));
    HEARTH_TRY(loop_.OnSignal(SIGHUP, [this] { Reload(); }));
    if (uint64_t period = 0; sd_watchdog_enabled(/*unset_environment=*/0, &period) > 0) {
      check_interval_ = std::chrono::microseconds(period / kChecksPerWatchdogPeriod);
      CheckProgress();
    }
    NoticeActivity();
    Log(LogLevel::kInfo, "hearthd {} is listening at {}, with {} threads and the {} kernels",
        HEARTH_VERSION, address, config_.threads, config_.kernel_set);
    sd_notifyf(0, "READY=1\nSTATUS=%s", StatusLine().c_str());
    loop_.Run();
    service_.Stop();
    return {};
  }

 private:
  void ConfigureServer() {
    server_->LimitConnectionsPerUid(config_.max_connections_per_uid);
    server_->TrustGateways(config_.trusted_gateways);
  }

  std::string StatusLine() const {
    const ipc::DaemonStatus status = service_.status();
    return fmt::format("{} requests, {} models loaded, {} MiB of KV", status.active_requests(),
                       status.loaded_models_size(), status.kv_bytes() >> 20);
  }

  void CheckProgress() {
    if (service_.HasProgressed()) {
      sd_notifyf(0, "WATCHDOG=1\nSTATUS=%s", draining_ ? "stopping" : StatusLine().c_str());
    }
    pressure_.Poll();
    watchdog_.Start(check_interval_);
  }

  void NoticeActivity() {
    if (draining_) {
      if (!server_->busy()) loop_.Stop();
    } else if (server_->has_connections() || config_.idle_exit_seconds == 0) {
      idle_exit_.Stop();
    } else {
      idle_exit_.Start(std::chrono::seconds(config_.idle_exit_seconds));
    }
  }

  // A second signal ends the wait.
  void Drain() {
    if (std::exchange(draining_, true)) return loop_.Stop();
    sd_notify(0, "STOPPING=1\nSTATUS=stopping");
    Log(LogLevel::kInfo, "stopping");
    idle_exit_.Stop();
    drain_end_.Start(std::chrono::seconds(config_.drain_seconds));
    server_->Drain();
    NoticeActivity();
  }

  void Reload() {
    if (draining_) return;
    const auto now =
        std::chrono::duration_cast<std::chrono::microseconds>(Clock::now().time_since_epoch());
    sd_notify(0, fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now.count()).c_str());
    if (const Result<Config> fresh = read_config_()) {
      if (const auto refused = TakeReloadable(*fresh, config_); !refused.empty())
        Log(LogLevel::kWarning, "these settings need a restart: {}", fmt::join(refused, ", "));
      SetLogLevel(config_.log_level);
      ConfigureServer();
      service_.Reconfigure(config_);
      NoticeActivity();
      Log(LogLevel::kInfo, "reloaded the configuration");
    } else {
      Log(LogLevel::kError, "the configuration stays as it was: {}", fresh.error().message);
    }
    sd_notify(0, "READY=1");
  }

  EventLoop& loop_;
  Service& service_;
  Config config_;
  const ConfigReader& read_config_;
  bool draining_ = false;
  Clock::duration check_interval_{};
  PressureWatch pressure_{loop_, [this] { service_.Shrink(); }};
  Timer watchdog_{loop_, [this] { CheckProgress(); }};
  Timer idle_exit_{loop_, [this] { Drain(); }};
  Timer drain_end_{loop_, [this] { loop_.Stop(); }};
  std::unique_ptr<Server> server_;
};

Status Serve(const ConfigReader& read_config) {
  // A closed log pipe or a limit on file size is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // The state folder may have been made by someone else, and open to all.
  umask(S_IRWXG | S_IRWXO);
  // A graph's run holds its descriptor while it waits, and the usual soft limit is for select().
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  mallopt(M_MMAP_THRESHOLD, kMallocMapBytes);
  // It is read once, or a reload would take what the daemon has mapped since for a tighter limit.
  const Machine machine = ReadMachine();
  // Each further arena would reserve 64 MiB of address space, and never unmap what it has freed.
  if (machine.mappable_bytes) mallopt(M_ARENA_MAX, 1);
  const ConfigReader read_settled = [&] { return ReadSettled(read_config, machine); };
  HEARTH_ASSIGN(const Config config, read_settled());
  SetLogLevel(config.log_level);
  if (config.device == DeviceChoice::kVulkan) {
    if (const auto device = gpu::Device::Open({.takes_software = true}); !device)
      return InContext("the device is set to vulkan", device.error());
  }
  OperatorSet operators;
  for (const Path& library : config.operator_libraries) HEARTH_TRY(operators.LoadLibrary(library));

  // In reverse, this is the order of stopping: clients are told, the threads end, and only then
  // does the loop that they post to go.
  HEARTH_ASSIGN(const auto loop, EventLoop::Create());
  HEARTH_ASSIGN(Registry registry, Registry::Open(config.state_dir));
  HEARTH_ASSIGN(ConversationStore conversations, ConversationStore::Open(config.state_dir));
  HEARTH_ASSIGN(Listener listener, Listener::Open(config.socket));
  Service service(config, operators, std::move(registry), std::move(conversations));
  return Lifecycle(*loop, service, config, read_settled).Run(std::move(listener));
}

}  // namespace

Status RunDaemon(const ConfigReader& read_config) {
  Status served = Serve(read_config);
  // The cause may quote the configuration, which not every client may read.
  if (!served) Listener::RefuseWaiting("the daemon cannot start; its log says why");
  return served;
}

}  // namespace hearth
