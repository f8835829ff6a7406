#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <fstream>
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

TEST(CoreSpeeds, CountTheTasksThatBigCoresDoMeanwhile) {
  // As on an RK3399: four Cortex-A53 and two A72.
  const CoreSpeeds speeds({{0, 381}, {1, 381}, {2, 381}, {3, 381}, {4, 1024}, {5, 1000}});
  EXPECT_EQ(speeds.Fastest(), 4);
  EXPECT_EQ(speeds.TasksOfFasterCores(0, 6), 6);
  EXPECT_EQ(speeds.TasksOfFasterCores(0, 2), 3);
  EXPECT_EQ(speeds.TasksOfFasterCores(5, 6), 0);
  EXPECT_EQ(CoreSpeeds({{0, 1000}, {1, 1024}}).Fastest(), -1);
  EXPECT_EQ(CoreSpeeds().TasksOfFasterCores(0, 6), 0);
}

TEST(CoreSpeeds, AreReadFromSysfs) {
  const TempDir root;
  EXPECT_EQ(CoreSpeeds::Read(root.path()).Fastest(), -1);
  const int own = sched_getcpu();
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    const Path folder = root.path() / fmt::format("sys/devices/system/cpu/cpu{}", cpu);
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "cpu_capacity") << (cpu == own ? "1024\n" : "446\n");
  }
  EXPECT_EQ(CoreSpeeds::Read(root.path()).Fastest(), AvailableCpus() > 1 ? own : -1);
}

TEST(ThreadPool, KeepsTheLastTasksFromLittleCores) {
  // Every real CPU is little, beside one of four times their speed.
  std::map<int, int> capacities = {{CPU_SETSIZE - 1, 1024}};
  for (int cpu = 0; cpu < CPU_SETSIZE - 1; ++cpu) capacities[cpu] = 256;
  ThreadPool pool(2, CoreSpeeds(capacities));
  for (const int count : {4, 5, 40}) {
    std::vector<std::atomic<int>> tasks_of(2);
    pool.For(count, [&](int /*task*/, int thread) {
      // The caller waits until the worker has done what it may.
      while (thread == 0 && tasks_of[1] < count - 5) std::this_thread::yield();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      ++tasks_of[thread];
    });
    EXPECT_EQ(tasks_of[0] + tasks_of[1], count);
    EXPECT_GE(tasks_of[0], 4);
  }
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
