// What this process may use of the machine, by its control groups of either version and its
// resource limits.
#pragma once

#include <cstdint>
#include <optional>

#include "engine/base/file.h"

namespace hearth {

struct Machine {
  uint64_t memory_bytes = 0;
  int cpus = 1;  // Of the affinity mask.
  // The tightest of its own group's and of the groups above.
  std::optional<uint64_t> memory_limit;
  std::optional<double> cpu_quota;  // In CPUs.
  // What it may still map: the tighter of RLIMIT_DATA and RLIMIT_AS, less what each counts already.
  std::optional<uint64_t> mappable_bytes;
  uint64_t thread_stack_bytes = 0;  // Both limits count all of it, used or not.
};

// `root` is where proc/ and sys/ are.
Machine ReadMachine(const Path& root = "/");

// How many threads compute unless the user says: one for each CPU that the mask and the quota
// allow.
int DefaultThreads(const Machine& machine = ReadMachine());

}  // namespace hearth
