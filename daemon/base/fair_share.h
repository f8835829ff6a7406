// Whose turn it is to compute. The most urgent priority goes first, its users get equal time, and
// each less urgent priority gets a sixteenth of the time that it waits.
#pragma once

#include <sys/types.h>

#include <compare>
#include <map>
#include <set>
#include <vector>

namespace hearth {

// One user's requests of one priority. A lower number is more urgent.
struct Flow {
  int priority;
  uid_t uid;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads a defaulted comparison.
  auto operator<=>(const Flow&) const = default;
};

class FairShare {
 public:
  // The most that a turn should be charged. One that seems longer was probably frozen or stalled,
  // and its flow should not then wait as long again.
  static constexpr double kLongestSliceSeconds = 1;

  // Those of `ready` that may share the next turn, all of one priority, the most deserving first.
  std::vector<Flow> Choose(const std::set<Flow>& ready);

  // For its part of the turn that was just chosen.
  void Charge(const Flow& flow, double seconds);

 private:
  struct Level {
    double owed = 0;   // Seconds, for waiting.
    double floor = 0;  // The least time that a ready flow has had. A newcomer starts there.
  };

  std::map<int, Level> levels_;  // Of the priorities that are ready.
  std::map<Flow, double> seconds_;
};

}  // namespace hearth
