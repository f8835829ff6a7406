#include "tests/daemon/scheduler/simulation.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace hearth {
namespace {

using End = Fate::End;

constexpr int kInteractive = ipc::PRIORITY_INTERACTIVE, kBackground = ipc::PRIORITY_BACKGROUND;
constexpr double kForEver = 1e9;

auto HasEnded(const Fate& fate) {
  return [&fate] { return fate.end != End::kOpen; };
}

class RandomSchedule {
 public:
  explicit RandomSchedule(uint32_t seed) : random_(seed) {
    world_.budget_bytes = Between(60, 200) * kMiB;
    world_.kv_bytes_per_uid = OneIn(4) ? Between(10, 40) * kMiB : 0;
    world_.model_bytes.resize(Between(1, 3));
    for (uint64_t& bytes : world_.model_bytes) bytes = Between(5, 70) * world_.budget_bytes / 100;
    world_.freezes = OneIn(3) ? 0.003 : 0;
    world_.failed_allocations = OneIn(3) ? 0.03 : 0;
    world_.slow_disk = OneIn(3) ? 0.1 : 0;
  }

  const Simulation::World& world() const { return world_; }
  int Between(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }
  bool OneIn(int count) { return Between(1, count) == 1; }

  bool FitsAlone(const Script& script) const {
    return world_.model_bytes[script.model] + script.peak_bytes <= world_.budget_bytes;
  }

  // A generation's length is checked before it reaches the scheduler, so each fits alone.
  Script NextScript(uid_t uid) {
    Script script{.uid = uid,
                  .priority = Between(kInteractive, kBackground),
                  .model = Between(0, static_cast<int>(world_.model_bytes.size()) - 1),
                  .slice_seconds = Between(10, 50) / 100.0};
    if (OneIn(8)) script.request_bytes = Between(1, 4) * kMiB;
    if (OneIn(8)) script.prepared_bytes = Between(1, 6) * kMiB;
    uint64_t room = world_.budget_bytes - world_.model_bytes[script.model];
    if (OneIn(2)) {
      script.parts = Between(1, 3);
      script.part_slices = Between(1, 12);
      script.peak_bytes = Between(0, 110) * room / 100;
      return script;
    }
    if (world_.kv_bytes_per_uid != 0) room = std::min(room, world_.kv_bytes_per_uid);
    script.answer_slices = Between(1, 24);
    script.prompt_pages = 1;
    const int spare_pages = static_cast<int>(room / Simulation::kPageBytes) - script.most_pages();
    script.prompt_pages += Between(0, std::min(spare_pages, 50));
    return script;
  }

  void AddTrouble(Script& script) {
    if (OneIn(8)) script.cancels_at = Between(0, 200) / 10.0;
    if (!OneIn(6)) return;
    script.stalls_at = Between(0, 100) / 10.0;
    script.stall_seconds = OneIn(2) ? Between(1, 30) : kForEver;
  }

 private:
  std::mt19937 random_;
  Simulation::World world_;
};

void CheckEnd(const Fate& fate, const RandomSchedule& schedule) {
  const Script& script = fate.script;
  switch (fate.end) {
    case End::kOpen: EXPECT_EQ(script.stall_seconds, kForEver); break;
    case End::kCompleted: EXPECT_TRUE(schedule.FitsAlone(script)); break;
    case End::kCancelled: EXPECT_TRUE(script.cancels_at || script.stalls_at); break;
    case End::kTurnedAway: EXPECT_GT(script.request_bytes, Ledger::kSmallBytes); break;
    case End::kTooLarge: EXPECT_FALSE(schedule.FitsAlone(script)); break;
    case End::kAllocationFailed: EXPECT_GT(schedule.world().failed_allocations, 0); break;
  }
}

// In half of the schedules, one more user never stops sending.
TEST(Simulation, TheBudgetHoldsAndAllThatFitsEndsWhateverOthersDo) {
  constexpr uid_t kFlooder = 9;
  std::map<End, int> ends;
  int pauses = 0;
  for (uint32_t seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomSchedule schedule(seed);
    Simulation simulation(schedule.world(), seed);
    for (int lines = schedule.OneIn(2) ? schedule.Between(1, 3) : 0; lines > 0; --lines)
      simulation.Repeat(schedule.NextScript(kFlooder), schedule.Between(1, 20) / 10.0);
    const size_t count = schedule.Between(2, 14);
    std::vector<const Fate*> fates;
    for (size_t index = 0; index < count; ++index) {
      Script script = schedule.NextScript(schedule.Between(1, 3));
      schedule.AddTrouble(script);
      simulation.After(schedule.Between(0, 100) / 10.0,
                       [&, script] { fates.push_back(&simulation.Send(script)); });
    }
    const auto is_over = [&] {
      return fates.size() == count && std::ranges::all_of(fates, [](const Fate* fate) {
               return fate->end != End::kOpen || fate->script.stall_seconds == kForEver;
             });
    };
    // The longest request takes 40 seconds, and may get a sixteenth of a quarter of the time.
    EXPECT_TRUE(simulation.RunUntil(is_over, 3600));
    for (const Fate* fate : fates) {
      CheckEnd(*fate, schedule);
      ++ends[fate->end];
      pauses += fate->pauses;
    }
  }
  EXPECT_EQ(ends.size(), 6) << "some kind of end never came about";
  EXPECT_GT(pauses, 3000);
}

TEST(Simulation, AUserWithManyRequestsGetsNoMoreTimeThanOneWithFew) {
  for (uint32_t seed = 0; seed < 50; ++seed) {
    RandomSchedule schedule(seed);
    Simulation simulation({.budget_bytes = 1000 * kMiB}, seed);
    for (int count = schedule.Between(2, 30); count > 0; --count)
      simulation.Repeat({.uid = 1, .slice_seconds = schedule.Between(2, 50) / 100.0}, 0);
    const Fate& modest = simulation.Send({.uid = 2, .part_slices = 100});
    ASSERT_TRUE(simulation.RunUntil(HasEnded(modest), 100));
    EXPECT_LT(modest.ended, 2 * modest.computed_seconds + 1) << seed;
  }
}

TEST(Simulation, ABackgroundGraphEndsThoughEachChatDisplacesIt) {
  Simulation simulation({.budget_bytes = 100 * kMiB, .model_bytes = {60 * kMiB, 60 * kMiB}}, 0);
  simulation.Repeat({.uid = 1, .priority = kInteractive, .prompt_pages = 1, .answer_slices = 1}, 2);
  const Fate& graph =
      simulation.Send({.uid = 2, .priority = kBackground, .model = 1, .part_slices = 50});
  // Two priorities of 15 seconds each, and then its own five.
  EXPECT_TRUE(simulation.RunUntil(HasEnded(graph), 45));
  EXPECT_GT(graph.pauses, 5);
}

TEST(Simulation, ALongPrefillThatIsDisplacedDoesNotDisplaceItsDisplacer) {
  Simulation simulation({.budget_bytes = 200 * kMiB}, 0);
  simulation.Send(
      {.priority = kBackground, .slice_seconds = 1, .prompt_pages = 150, .answer_slices = 1});
  simulation.RunUntil([] { return false; }, 100);
  const Fate& chat =
      simulation.Send({.uid = 2, .priority = kInteractive, .prompt_pages = 50, .answer_slices = 4});
  EXPECT_TRUE(simulation.RunUntil(HasEnded(chat), 7));
  EXPECT_EQ(chat.pauses, 0);
}

TEST(Simulation, ABulkJobThatWasDisplacedStillSharesMemory) {
  Simulation simulation({.budget_bytes = 100 * kMiB, .model_bytes = {10 * kMiB, 30 * kMiB}}, 0);
  const Fate& bulk = simulation.Send(
      {.uid = 1, .model = 1, .parts = 20, .part_slices = 100, .peak_bytes = 10 * kMiB});
  simulation.RunUntil([] { return false; }, 1);
  const Fate& large =
      simulation.Send({.uid = 2, .priority = kInteractive, .prompt_pages = 80, .answer_slices = 1});
  ASSERT_TRUE(simulation.RunUntil(HasEnded(large), 10));
  ASSERT_EQ(bulk.pauses, 1);
  const Fate& small = simulation.Send({.uid = 2, .prompt_pages = 1, .answer_slices = 1});
  EXPECT_TRUE(simulation.RunUntil(HasEnded(small), 1));
  EXPECT_EQ(bulk.pauses, 1);
}

TEST(Simulation, AFreezeIsNotChargedToWhoeverWasRunning) {
  Simulation simulation({}, 0);
  const Fate& mine = simulation.Send({.uid = 1, .part_slices = 500});
  const Fate& yours = simulation.Send({.uid = 2, .part_slices = 500});
  simulation.After(5, [&] { simulation.Freeze(20); });
  ASSERT_TRUE(simulation.RunUntil(HasEnded(yours), 200));
  EXPECT_LT(std::max(mine.longest_gap, yours.longest_gap), FairShare::kLongestSliceSeconds + 0.5);
}

TEST(Simulation, LargeGrammarsWaitWithinTheShareAndNoneIsRefused) {
  Simulation simulation({.budget_bytes = 32 * kMiB}, 0);
  std::vector<const Fate*> fates(64);
  for (const Fate*& fate : fates)
    fate = &simulation.Send({.prepared_bytes = 3 * kMiB, .prompt_pages = 2, .answer_slices = 1});
  const Fate& other = simulation.Send({.uid = 2, .prompt_pages = 1, .answer_slices = 1});
  uint64_t peak = 0;
  const auto all_completed = [&] {
    peak = std::max(peak, simulation.ledger().total_bytes());
    return std::ranges::all_of(fates, [](auto* fate) { return fate->end == End::kCompleted; });
  };
  EXPECT_TRUE(simulation.RunUntil(all_completed, 100));
  EXPECT_LE(peak, simulation.ledger().capacity_bytes());
  EXPECT_LT(other.ended, 1);
}

TEST(Simulation, LargeRequestsWaitForAsLongAsTheirUsersQueueMoves) {
  Simulation simulation({}, 0);
  std::vector<const Fate*> fates(12);
  for (const Fate*& fate : fates)
    fate = &simulation.Send({.request_bytes = 4 * kMiB, .slice_seconds = 1, .part_slices = 30});
  EXPECT_TRUE(simulation.RunUntil(
      [&] { return std::ranges::all_of(fates, [](auto* f) { return f->end == End::kCompleted; }); },
      400));
}

TEST(Simulation, AGraphThatNeverEndsDoesNotKeepOthersOut) {
  Simulation simulation({.budget_bytes = 100 * kMiB, .model_bytes = {60 * kMiB, 60 * kMiB}}, 0);
  simulation.Send({.uid = 2, .priority = kInteractive, .model = 1, .part_slices = 1'000'000});
  simulation.RunUntil([] { return false; }, 1);
  const Fate& chat = simulation.Send({.uid = 1, .prompt_pages = 1, .answer_slices = 1});
  EXPECT_TRUE(simulation.RunUntil(HasEnded(chat), 31));
}

TEST(Simulation, AGraphThatIsLongerThanItsTurnEndsBesideEndlessChats) {
  Simulation simulation({.budget_bytes = 100 * kMiB, .model_bytes = {60 * kMiB, 60 * kMiB}}, 0);
  simulation.Repeat({.uid = 1, .priority = kInteractive, .prompt_pages = 1, .answer_slices = 1}, 2);
  const Fate& graph =
      simulation.Send({.uid = 2, .priority = kBackground, .model = 1, .part_slices = 1000});
  // Turns of 30 and 60 seconds, then its own 100, each after losing up to 50 to become urgent.
  EXPECT_TRUE(simulation.RunUntil(HasEnded(graph), 30 + 60 + 100 + 3 * 50));
}

TEST(Simulation, OnlyAClientThatStallsForMoreThanAMomentLosesItsGraph) {
  for (const double seconds : {0.2, kForEver}) {
    Simulation simulation({.budget_bytes = 100 * kMiB, .model_bytes = {60 * kMiB, 60 * kMiB}}, 0);
    const Fate& graph = simulation.Send(
        {.part_slices = 20, .peak_bytes = kMiB, .stalls_at = 1, .stall_seconds = seconds});
    const Fate& next = simulation.Send({.model = 1});
    ASSERT_TRUE(simulation.RunUntil(HasEnded(next), 3));
    EXPECT_EQ(graph.pauses, seconds == kForEver ? 1 : 0);
  }
}

}  // namespace
}  // namespace hearth
