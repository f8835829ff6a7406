#include "daemon/base/fair_share.h"

#include <algorithm>

namespace hearth {
namespace {

constexpr double kWaitingShare = 1.0 / 16;

// About a step, so that an urgent request of up to three seconds is never interrupted.
constexpr double kOwedForASlice = 0.2;

// Users this close to each other share steps, which read the weights once for all.
constexpr double kSlackSeconds = 0.1;

}  // namespace

std::vector<Flow> FairShare::Choose(const std::set<Flow>& ready) {
  std::erase_if(levels_, [&](const auto& level) {
    return std::ranges::count(ready, level.first, &Flow::priority) == 0;
  });
  // A flow that has had more than its share keeps that debt over a short gap between requests.
  std::erase_if(seconds_, [&](const auto& entry) {
    const auto level = levels_.find(entry.first.priority);
    return level == levels_.end() || entry.second <= level->second.floor;
  });
  if (ready.empty()) return {};
  for (const Flow& flow : ready) seconds_.try_emplace(flow, levels_[flow.priority].floor);

  int priority = levels_.begin()->first;
  levels_.begin()->second.owed = 0;
  for (const auto& [each, level] : levels_) {
    if (level.owed >= kOwedForASlice) priority = each;
  }
  std::vector<Flow> chosen;
  std::ranges::copy_if(ready, std::back_inserter(chosen),
                       [&](const Flow& flow) { return flow.priority == priority; });
  std::ranges::sort(chosen, {}, [&](const Flow& flow) { return seconds_[flow]; });
  const double least = levels_[priority].floor = seconds_[chosen.front()];
  std::erase_if(chosen, [&](const Flow& flow) { return seconds_[flow] > least + kSlackSeconds; });
  return chosen;
}

void FairShare::Charge(const Flow& flow, double seconds) {
  seconds_[flow] += seconds;
  for (auto& [priority, level] : levels_) {
    if (priority == flow.priority) level.owed -= seconds;
    if (priority > flow.priority) level.owed += kWaitingShare * seconds;
  }
}

}  // namespace hearth
