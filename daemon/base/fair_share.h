// Chooses which flow gets the next slice of processor time. The most urgent priority goes first,
// and its users get equal time. So that no priority starves, each less urgent one gets a sixteenth
// of the time that it spends waiting.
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
  // The most time that callers should charge for one slice. A longer slice probably means that the
  // process was frozen, and its flow should not then have to wait just as long.
  static constexpr double kLongestSliceSeconds = 1;

  // Returns the flows of `ready` that may share the next slice. They all have one priority, and the
  // flow that has had the least time comes first.
  std::vector<Flow> Choose(const std::set<Flow>& ready);

  // Charges the flow for its part of the slice that was just chosen.
  void Charge(const Flow& flow, double seconds);

 private:
  struct Level {
    double owed = 0;   // Seconds that this priority has earned by waiting.
    double floor = 0;  // The least time that any ready flow has had. A new flow starts from here.
  };

  std::map<int, Level> levels_;  // One for each priority that has a ready flow.
  std::map<Flow, double> seconds_;
};

}  // namespace hearth
