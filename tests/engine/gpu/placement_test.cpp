#include <fstream>

#include "engine/tasks/place/race.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

TEST(GpuRace, IsWonOnlyByAClearGainWithNoLossInDecoding) {
  const Timings cpu{.decode = 0.03, .prefill = 0.01};
  EXPECT_TRUE(Judge(cpu, {.decode = 0.02, .prefill = 0.002}).takes_gpu);
  EXPECT_TRUE(Judge(cpu, {.decode = 0.031, .prefill = 0.002}).takes_gpu);
  EXPECT_FALSE(Judge(cpu, {.decode = 0.04, .prefill = 0.001}).takes_gpu);
  EXPECT_FALSE(Judge(cpu, {.decode = 0.029, .prefill = 0.0098}).takes_gpu);
  EXPECT_FALSE(Judge(cpu, {.decode = 0.02, .prefill = 0.02}).takes_gpu);
  EXPECT_FALSE(Judge(cpu, {.decode = 0.02, .prefill = 0.002, .encode = 3}).takes_gpu);
}

TEST(GpuVerdicts, AreKeptForTheirConditions) {
  const TempDir folder;
  const Path file = folder.path() / "hash";
  EXPECT_FALSE(ReadVerdict(file, "driver 1"));
  WriteVerdict(file, "driver 1", {true, "it is quick"});
  EXPECT_TRUE(ReadVerdict(file, "driver 1").value().takes_gpu);
  EXPECT_EQ(ReadVerdict(file, "driver 1").value().why, "it is quick");
  EXPECT_FALSE(ReadVerdict(file, "driver"));

  std::ofstream(file) << "driver 1\ngpu: \xFF";
  EXPECT_FALSE(ReadVerdict(file, "driver 1"));
}

TEST(GpuTrials, StopForAWhileAfterTwoFailuresInARow) {
  const TempDir folder;
  const Path file = folder.path() / "hash.begun";
  Must(TrialGuard::Begin(file)).CountAsFailed();
  Must(TrialGuard::Begin(file));
  for (int trial = 0; trial < 2; ++trial) Must(TrialGuard::Begin(file)).CountAsFailed();
  EXPECT_FALSE(TrialGuard::Begin(file));
  std::filesystem::last_write_time(file,
                                   std::filesystem::last_write_time(file) - std::chrono::days(31));
  EXPECT_TRUE(TrialGuard::Begin(file));
}

}  // namespace
}  // namespace hearth
