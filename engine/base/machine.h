// The memory and CPUs that this process may use, according to its cgroups (v1 or v2) and its
// resource limits.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/base/file.h"

namespace hearth {

struct Machine {
  uint64_t memory_bytes = 0;
  int cpus = 1;  // CPUs in the affinity mask.
  // The tightest limits of the process's own cgroup and its ancestors.
  std::optional<uint64_t> memory_limit;
  std::optional<double> cpu_quota;  // In CPUs.
  // What the process may still map: the smaller of what is left of RLIMIT_DATA and of RLIMIT_AS.
  std::optional<uint64_t> mappable_bytes;
  uint64_t thread_stack_bytes = 0;  // Both limits count a thread's whole stack, used or not.
};

// `root` is where proc/ and sys/ are.
Machine ReadMachine(const Path& root = "/");

// The default number of compute threads: one for each CPU that the affinity mask and the CPU quota
// allow.
int DefaultThreads(const Machine& machine = ReadMachine());

}  // namespace hearth
