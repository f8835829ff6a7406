// The relative speeds of a CPU's cores, which differ on big.LITTLE and Intel's hybrid processors.
#pragma once

#include <map>

#include "engine/base/file.h"

namespace hearth {

class CoreSpeeds {
 public:
  // All cores are alike.
  CoreSpeeds() = default;
  // From the kernel's capacity for each CPU's number.
  explicit CoreSpeeds(std::map<int, int> capacities) : capacities_(std::move(capacities)) {}

  // Of the CPUs that this process may run on. `root` stands for "/".
  static CoreSpeeds Read(const Path& root = "/");

  // How many of a loop's tasks the other `threads - 1` threads may finish, on cores that are
  // clearly faster, while `cpu` does one. If no more than that are left, taking one would delay the
  // loop.
  int TasksOfFasterCores(int cpu, int threads) const;

  // The fastest CPU, or -1 if none is clearly faster than another.
  int Fastest() const;

 private:
  std::map<int, int> capacities_;
};

}  // namespace hearth
