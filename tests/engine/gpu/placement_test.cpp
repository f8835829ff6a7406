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
  const auto begin = [&](const char* conditions) {
    return Must(VerdictFile::Begin(folder.path(), "hash", conditions));
  };
  EXPECT_FALSE(begin("driver 1").verdict());
  begin("driver 1").Keep({true, "it is quick"});
  EXPECT_TRUE(begin("driver 1").verdict()->takes_gpu);
  EXPECT_EQ(begin("driver 1").verdict()->why, "it is quick");
  EXPECT_FALSE(begin("driver 2").verdict());

  std::ofstream(folder.path() / "hash") << "driver 1\ngpu: \xFF";
  EXPECT_FALSE(begin("driver 1").verdict());
}

}  // namespace
}  // namespace hearth
