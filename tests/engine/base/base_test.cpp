#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>

#include "engine/base/element_type.h"
#include "engine/base/file.h"
#include "engine/base/half.h"
#include "engine/base/thread_pool.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

TEST(Half, FollowsIeee754) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const double value =
        std::ldexp((exponent > 0 ? 1024 : 0) + bits % 1024, std::max(exponent, 1) - 25);
    ASSERT_EQ(HalfToFloat(bits), value);
    ASSERT_EQ(FloatToHalf(static_cast<float>(-value)), bits | 0x8000);
    const auto tie = static_cast<float>(value + std::ldexp(1, std::max(exponent, 1) - 26));
    ASSERT_EQ(FloatToHalf(tie), bits + bits % 2);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, 0.0f)), bits);
    ASSERT_EQ(FloatToHalf(std::nextafter(tie, INFINITY)), bits + 1);
  }
  EXPECT_EQ(HalfToFloat(FloatToHalf(1e9f)), INFINITY);
  EXPECT_TRUE(std::isnan(HalfToFloat(FloatToHalf(NAN))));
}

TEST(Shapes, RefuseSizesThatOverflow) {
  EXPECT_EQ(StorageBytes(ElementType::kInt4, {3, 3}), 5);
  EXPECT_FALSE(ElementCount({int64_t{1} << 32, int64_t{1} << 32}));
  EXPECT_FALSE(ElementCount({-1, -1}));
  EXPECT_FALSE(StorageBytes(static_cast<ElementType>(99), {1}));
}

TEST(ThreadPool, RunsEachTaskOnceWhetherWorkersSpinOrSleep) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 2000; ++loop) {
      std::vector<int> runs(loop % 37);
      std::vector<std::atomic<bool>> busy(threads);
      pool.For(static_cast<int>(runs.size()), [&](int task, int thread) {
        EXPECT_FALSE(busy.at(thread).exchange(true));
        ++runs.at(task);
        busy[thread] = false;
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
      if (loop % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
}

TEST(ThreadPool, FinishesTheTasksOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> started = 0;
  pool.For(100, [&](int, int) {
    if (started++ > 0) return;
    while (started < 100) std::this_thread::yield();
  });
  EXPECT_EQ(started, 100);
}

TEST(AtomicFile, ChangesItsTargetOnlyOnCommit) {
  const TempDir dir;
  const Path target = dir.Write("file", "old");
  const Bytes fresh = std::as_bytes(std::span("new", 3));
  {
    AtomicFile abandoned = Must(AtomicFile::Create(target));
    Must(abandoned.Append(fresh));
  }
  EXPECT_EQ(Must(ReadFile(target)), "old");
  AtomicFile file = Must(AtomicFile::Create(target));
  Must(file.Append(fresh));
  Must(file.Overwrite(0, fresh.subspan(2)));
  Must(file.Commit());
  EXPECT_EQ(Must(ReadFile(target)), "wew");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(dir.path()), {}), 1);
}

TEST(Files, NameWhatIsWrong) {
  const TempDir dir;
  EXPECT_EQ(Must(ReadTextFile(dir.Write("marked", "\xEF\xBB\xBFtext"))), "text");
  EXPECT_EQ(MappedFile::Open(dir.path() / "absent").error().code, ErrorCode::kNotFound);
  EXPECT_EQ(MessageOf(MappedFile::Open(dir.path())),
            dir.path().string() + " is not a regular file");
}

}  // namespace
}  // namespace hearth
