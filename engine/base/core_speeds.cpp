#include "engine/base/core_speeds.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "engine/base/memory.h"

namespace hearth {
namespace {

// Cores of one kind differ by a few percent where some have a higher top frequency.
bool IsClearlyFaster(int capacity, int other) { return 4 * capacity > 5 * other; }

}  // namespace

CoreSpeeds CoreSpeeds::Read(const Path& root) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  std::map<int, int> capacities;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const Path file = root / fmt::format("sys/devices/system/cpu/cpu{}/cpu_capacity", cpu);
    capacities[cpu] =
        static_cast<int>(std::strtol(ReadFile(file).value_or("").c_str(), nullptr, 10));
    if (capacities[cpu] <= 0) return {};
  }
  CoreSpeeds speeds(std::move(capacities));
  return speeds.Fastest() < 0 ? CoreSpeeds() : speeds;
}

int CoreSpeeds::TasksOfFasterCores(int cpu, int threads) const {
  const auto own = capacities_.find(cpu);
  if (own == capacities_.end()) return 0;
  int faster = 0, tasks = 0;
  for (const auto& [other, capacity] : capacities_) {
    if (IsClearlyFaster(capacity, own->second) && ++faster < threads)
      tasks += CeilDiv(capacity, own->second);
  }
  return tasks;
}

int CoreSpeeds::Fastest() const {
  if (capacities_.empty()) return -1;
  const auto [slowest, fastest] =
      std::ranges::minmax_element(capacities_, {}, &std::pair<const int, int>::second);
  return IsClearlyFaster(fastest->second, slowest->second) ? fastest->first : -1;
}

}  // namespace hearth
