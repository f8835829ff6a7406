// What is remembered of a package's trials on a GPU, in files that are named by its hash.
#pragma once

#include <optional>
#include <string>

#include "engine/base/file.h"

namespace hearth {

struct Verdict {
  bool takes_gpu;
  std::string why;
};

// The outcome of a race. One that was kept under other `conditions` does not count.
std::optional<Verdict> ReadVerdict(const Path& file, const std::string& conditions);
void WriteVerdict(const Path& file, const std::string& conditions, const Verdict& verdict);

// Counts the trials that began and did not end well, so that a driver that crashes the process or
// resets the GPU cannot do so again and again.
class TrialGuard {
 public:
  // Fails if the last two did not end well, unless that was weeks ago.
  static Result<TrialGuard> Begin(const Path& file);

  TrialGuard(TrialGuard&& other) noexcept : file_(std::exchange(other.file_, {})) {}
  // Ends the trial well, unless CountAsFailed was called.
  ~TrialGuard();

  void CountAsFailed() { file_.clear(); }

 private:
  explicit TrialGuard(Path file) : file_(std::move(file)) {}

  Path file_;
};

}  // namespace hearth
