// Which of a row's logits StepEntry::candidates asks for.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace hearth {

inline std::vector<bool> CandidatesOf(std::span<const float> row, size_t count) {
  const auto key = [](float logit) { return std::isfinite(logit) ? logit : INFINITY; };
  std::vector<float> ranked(row.begin(), row.end());
  std::ranges::sort(ranked, std::greater(), key);
  const float least = key(ranked[std::min(count, row.size()) - 1]);
  std::vector<bool> is_candidate(row.size());
  for (size_t at = 0; at < row.size(); ++at) is_candidate[at] = key(row[at]) >= least;
  return is_candidate;
}

}  // namespace hearth
