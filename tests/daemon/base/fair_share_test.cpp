#include "daemon/base/fair_share.h"

#include <gtest/gtest.h>

#include <random>

namespace hearth {
namespace {

using Seconds = std::map<Flow, double>;

// The time that each flow gets in `total`, if `costs` are its part of a step.
Seconds Simulate(FairShare& share, const Seconds& costs, double total) {
  std::set<Flow> ready;
  for (const auto& [flow, cost] : costs) ready.insert(flow);
  Seconds had;
  while (total > 0) {
    for (const Flow& flow : share.Choose(ready)) {
      share.Charge(flow, costs.at(flow));
      had[flow] += costs.at(flow);
      total -= costs.at(flow);
    }
  }
  return had;
}

constexpr Flow kUrgent{1, 1000}, kMine{2, 1000}, kYours{2, 1001}, kBackground{3, 1000};

TEST(FairShare, UsersGetEqualTimeHoweverManyRequestsTheyHave) {
  FairShare share;
  const Seconds had = Simulate(share, {{kMine, 0.14}, {kYours, 0.02}}, 100);
  EXPECT_NEAR(had.at(kMine), had.at(kYours), 0.3);
}

TEST(FairShare, WhateverCameBeforeNobodyStarvesAndPeersAreEqual) {
  std::mt19937 random(1);
  FairShare share;
  for (int trial = 0; trial < 60; ++trial) {
    Seconds costs;
    for (size_t flows = 1 + random() % 8; flows > 0; --flows) {
      const Flow flow{1 + static_cast<int>(random() % 3), static_cast<uid_t>(random() % 4)};
      costs[flow] = std::uniform_real_distribution(0.02, 0.2)(random);
    }
    Seconds had = Simulate(share, costs, 60);
    for (const auto& [flow, cost] : costs) {
      ASSERT_GT(had[flow], 0) << trial;
      for (const auto& [other, unused] : costs) {
        // Each may be a step or two ahead, at the start and at the end.
        ASSERT_TRUE(other.priority != flow.priority || had[flow] - had[other] < 4 * 0.2) << trial;
      }
    }
  }
}

TEST(FairShare, ANewcomerIsOwedNothingForTheTimeThatItWasAway) {
  FairShare share;
  Simulate(share, {{kMine, 0.05}}, 100);
  const Seconds had = Simulate(share, {{kMine, 0.05}, {kYours, 0.05}}, 10);
  EXPECT_NEAR(had.at(kMine), had.at(kYours), 0.2);
}

TEST(FairShare, AShortUrgentRequestIsNeverInterrupted) {
  FairShare share;
  Simulate(share, {{kBackground, 0.2}}, 100);
  EXPECT_FALSE(Simulate(share, {{kUrgent, 0.05}, {kBackground, 0.2}}, 3).contains(kBackground));
}

TEST(FairShare, EachLessUrgentPriorityGetsASixteenthOfItsWait) {
  FairShare share;
  const Seconds had = Simulate(share, {{kUrgent, 0.05}, {kMine, 0.05}, {kBackground, 0.2}}, 1000);
  EXPECT_NEAR(had.at(kMine), had.at(kUrgent) / 16, 0.3);
  EXPECT_NEAR(had.at(kBackground), (had.at(kUrgent) + had.at(kMine)) / 16, 0.3);
}

}  // namespace
}  // namespace hearth
