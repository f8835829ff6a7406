#include "daemon/scheduler/jobs/fiber.h"

#include <gtest/gtest.h>

#include <new>

namespace hearth {
namespace {

TEST(Fiber, PausesAndGoesOnAndCanBeUsedAgain) {
  const auto fiber = Fiber::Create().value();
  for (int round = 0; round < 2; ++round) {
    int steps = 0;
    EXPECT_FALSE(fiber->Run([&] {
      while (++steps < 3) fiber->Pause();
    }));
    EXPECT_EQ(steps, 1);
    EXPECT_FALSE(fiber->Resume());
    EXPECT_TRUE(fiber->Resume());
    EXPECT_EQ(steps, 3);
  }
}

TEST(Fiber, DestroyingItFreesWhatThePausedFunctionHolds) {
  auto fiber = Fiber::Create().value();
  std::weak_ptr<int> watched;
  fiber->Run([&, self = fiber.get()] {
    const auto held = std::make_shared<int>();
    watched = held;
    self->Pause();
    ADD_FAILURE();
  });
  EXPECT_FALSE(watched.expired());
  fiber.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(Fiber, AnExceptionReachesItsCaller) {
  const auto fiber = Fiber::Create().value();
  EXPECT_THROW(fiber->Run([] { throw std::bad_alloc(); }), std::bad_alloc);
  EXPECT_TRUE(fiber->Run([] {}));
}

}  // namespace
}  // namespace hearth
