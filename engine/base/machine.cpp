#include "engine/base/machine.h"

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "engine/base/thread_pool.h"

namespace hearth {
namespace {

// The file's word of that index. "max" and -1 are no limit.
std::optional<double> NumberIn(const Path& file, int index = 0) {
  std::istringstream words(ReadFile(file).value_or(""));
  double number = 0;
  for (int at = 0; at <= index; ++at) {
    if (!(words >> number)) return std::nullopt;
  }
  return number > 0 ? std::optional(number) : std::nullopt;
}

void ReadGroup(const Path& group, Machine& machine) {
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    const std::optional<double> limit = NumberIn(group / name);
    if (limit &&
        *limit < static_cast<double>(machine.memory_limit.value_or(machine.memory_bytes))) {
      machine.memory_limit = static_cast<uint64_t>(*limit);
    }
  }
  for (const auto& [quota, period] :
       {std::pair(NumberIn(group / "cpu.max"), NumberIn(group / "cpu.max", 1)),
        std::pair(NumberIn(group / "cpu.cfs_quota_us"), NumberIn(group / "cpu.cfs_period_us"))}) {
    if (quota && period)
      machine.cpu_quota = std::min(*quota / *period, machine.cpu_quota.value_or(kMaxThreads));
  }
}

void ReadResourceLimits(const Path& root, Machine& machine) {
  // The words of statm that count, in pages, all that is mapped, and the data with the main stack.
  for (const auto& [resource, word] : {std::pair(RLIMIT_AS, 0), std::pair(RLIMIT_DATA, 5)}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    const auto pages = static_cast<uint64_t>(NumberIn(root / "proc/self/statm", word).value_or(0));
    const uint64_t used = std::min<uint64_t>(pages * sysconf(_SC_PAGESIZE), limit.rlim_cur);
    machine.mappable_bytes =
        std::min<uint64_t>(limit.rlim_cur - used, machine.mappable_bytes.value_or(UINT64_MAX));
  }
}

uint64_t ThreadStackBytes() {
  pthread_attr_t defaults;
  size_t bytes = 0;
  if (pthread_getattr_default_np(&defaults) != 0) return 0;
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

}  // namespace

Machine ReadMachine(const Path& root) {
  Machine machine{static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE),
                  AvailableCpus()};
  std::istringstream lines(ReadFile(root / "proc/self/cgroup").value_or(""));
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    // In a container only the top of the path may exist, and that is then its own group.
    Path group = root / "sys/fs/cgroup" / controllers;
    ReadGroup(group, machine);
    for (const Path& part : Path(path).relative_path()) ReadGroup(group /= part, machine);
  }
  ReadResourceLimits(root, machine);
  machine.thread_stack_bytes = ThreadStackBytes();
  return machine;
}

// Rounded down: threads that wait for each other lose more by being throttled than they add.
int DefaultThreads(const Machine& machine) {
  return std::clamp(static_cast<int>(machine.cpu_quota.value_or(kMaxThreads)), 1, machine.cpus);
}

}  // namespace hearth
