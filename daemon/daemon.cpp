#include "daemon/daemon.h"

#include <malloc.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <utility>

#include "daemon/net/event_loop.h"
#include "daemon/net/listener.h"
#include "daemon/net/server.h"
#include "daemon/service.h"

namespace hearth {
namespace {

// glibc would raise its own threshold after one large request, and then keep that much for good.
constexpr int kMallocMapBytes = 512 << 10;

uint64_t MachineMemoryBytes() {
  const uint64_t total = uv_get_total_memory();
  const uint64_t cgroup_limit = uv_get_constrained_memory();
  return cgroup_limit == 0 ? total : std::min(total, cgroup_limit);
}

}  // namespace

Status RunDaemon(Config config) {
  // A closed log pipe or a limit on file size is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  mallopt(M_MMAP_THRESHOLD, kMallocMapBytes);
  SetLogLevel(config.log_level);
  HEARTH_TRY(ApplyDefaults(MachineMemoryBytes(), config));
  HEARTH_ASSIGN(const std::string_view kernel_set, ResolveKernelSet(config.kernel_set));
  config.kernel_set = std::string(kernel_set);
  OperatorSet operators;
  for (const Path& library : config.operator_libraries) HEARTH_TRY(operators.LoadLibrary(library));

  // In reverse, this is the order of stopping: clients are told, the threads end, and only then
  // does the loop that they post to go.
  HEARTH_ASSIGN(const auto loop, EventLoop::Create());
  HEARTH_ASSIGN(Registry registry, Registry::Open(config.state_dir));
  HEARTH_ASSIGN(Listener listener, Listener::Open(config.socket));
  const std::string address = listener.Describe();
  Service service(config, operators, std::move(registry));
  HEARTH_ASSIGN(const auto server, Server::Start(*loop, std::move(listener), service));

  Log(LogLevel::kInfo, "hearthd {} is listening at {}, with {} threads and the {} kernels",
      HEARTH_VERSION, address, config.threads, config.kernel_set);
  sd_notify(0, "READY=1");
  loop->Run();
  sd_notify(0, "STOPPING=1");
  Log(LogLevel::kInfo, "stopping");
  return {};
}

}  // namespace hearth
