// The problems and warnings that a conversion collects, so that the user sees all of them at once.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "converter/graph/problem.h"

namespace hearth {

struct Diagnostics {
  // Whether a package can be written. A decoder that could not be lifted still runs on the generic
  // path, so problems of lifting do not count.
  bool ok() const {
    return std::ranges::all_of(
        problems, [](const Problem& problem) { return problem.stage == stage::kLift; });
  }

  void Add(std::span<const Problem> found) {
    problems.insert(problems.end(), found.begin(), found.end());
  }

  // Unless the same warning is there already.
  void Warn(const std::string& warning) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }

  std::vector<Problem> problems;
  std::vector<std::string> warnings;
};

}  // namespace hearth
