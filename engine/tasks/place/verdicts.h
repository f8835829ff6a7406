// Remembers, in a file for each package, whether a GPU won its race with the CPU.
//
// The file also counts the trials that began and did not end, so that a driver that crashes the
// process cannot do so again and again.
#pragma once

#include <optional>
#include <string>

#include "engine/base/file.h"

namespace hearth {

struct Verdict {
  bool takes_gpu;
  std::string why;
};

class VerdictFile {
 public:
  // Begins a trial, which lasts as long as the result. Fails if the last two did not end. What was
  // kept under other `conditions` does not count. With an empty `folder`, nothing is kept.
  static Result<VerdictFile> Begin(const Path& folder, std::string_view package_hash,
                                   std::string conditions);

  VerdictFile(VerdictFile&& other) noexcept
      : path_(std::exchange(other.path_, {})),
        conditions_(std::move(other.conditions_)),
        verdict_(std::move(other.verdict_)) {}
  ~VerdictFile();

  const std::optional<Verdict>& verdict() const { return verdict_; }
  void Keep(const Verdict& verdict) { verdict_ = verdict; }

 private:
  VerdictFile(Path path, std::string conditions)
      : path_(std::move(path)), conditions_(std::move(conditions)) {}

  void Write(std::string_view line) const;

  Path path_;  // Empty if there is nothing to write.
  std::string conditions_;
  std::optional<Verdict> verdict_;
};

}  // namespace hearth
