#include "daemon/base/workers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <future>
#include <latch>

namespace hearth {
namespace {

using testing::ElementsAre;

constexpr Flow kUrgentFlow{ipc::PRIORITY_INTERACTIVE, 1},
    kBackgroundFlow{ipc::PRIORITY_BACKGROUND, 1};

// Keeps one thread busy until it is released.
class Blocker {
 public:
  Blocker(Workers& workers, const Flow& flow) {
    workers.Post(flow, [this] {
      started_.count_down();
      released_.wait();
    });
    started_.wait();
  }
  void Release() { released_.count_down(); }

 private:
  std::latch started_{1};
  std::latch released_{1};
};

TEST(Workers, AUsersUrgentTaskGoesBeforeTheirEarlierBackgroundOnes) {
  Workers workers("test", 1);
  Blocker blocker(workers, kBackgroundFlow);
  std::vector<int> order;
  for (const int number : {3, 4})
    workers.Post(kBackgroundFlow, [&, number] { order.push_back(number); });
  workers.Post(kUrgentFlow, [&] { order.push_back(2); });
  workers.Post([&] { order.push_back(1); });
  blocker.Release();
  workers.Drain();
  EXPECT_THAT(order, ElementsAre(1, 2, 3, 4));
}

TEST(Workers, BackgroundTasksLeaveAThreadFree) {
  Workers workers("test", 2);
  Blocker blocker(workers, kBackgroundFlow);
  std::atomic<bool> background_ran = false;
  std::promise<bool> urgent;
  workers.Post(kBackgroundFlow, [&] { background_ran = true; });
  workers.Post(kUrgentFlow, [&] { urgent.set_value(background_ran); });
  EXPECT_FALSE(urgent.get_future().get());
  blocker.Release();
  workers.Drain();
  EXPECT_TRUE(background_ran);
}

TEST(Workers, AnExpiredCallEndsWhereItWaits) {
  Workers workers("test", 1);
  Blocker blocker(workers, kUrgentFlow);
  std::vector<int> reasons;
  const auto peer = std::make_shared<Peer>();
  peer->deliver = [&](const ipc::Event& event) { reasons.push_back(event.finish().reason()); };
  const auto call = std::make_shared<Call>(peer, 1, ipc::PRIORITY_NORMAL, Clock::now());
  workers.PostCancellable(call, [] { ADD_FAILURE(); });
  call->Cancel(ipc::Finish::DEADLINE);
  workers.Sweep();
  EXPECT_THAT(reasons, ElementsAre(ipc::Finish::DEADLINE));
  blocker.Release();
  workers.Drain();
}

}  // namespace
}  // namespace hearth
