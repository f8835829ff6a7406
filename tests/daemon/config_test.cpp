#include "daemon/config.h"

#include <gtest/gtest.h>

#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using testing::IsSubstring;

std::string ErrorIn(std::string_view toml) { return MessageOf(ParseConfig(toml, "h.toml")); }

TEST(Config, ReadsEveryKey) {
  const Config config = Must(ParseConfig(R"(
      socket = "/run/a b/é.sock"
      state_dir = "state"
      threads = 3
      memory_budget = "1.5GiB"
      kernel_set = "portable"
      kv_type = "q8"
      speculation = false
      step_rows = 64
      log_level = "debug")",
                                         "/etc/hearth/hearthd.toml"));
  EXPECT_EQ(config.socket, "/run/a b/é.sock");
  EXPECT_EQ(config.state_dir, "/etc/hearth/state");
  EXPECT_EQ(config.threads, 3);
  EXPECT_EQ(config.memory_budget, 3U << 29);
  EXPECT_EQ(config.kernel_set, "portable");
  EXPECT_EQ(config.kv_type, KvType::kQ8);
  EXPECT_FALSE(config.speculation);
  EXPECT_EQ(config.step_rows, 64);
  EXPECT_EQ(config.log_level, LogLevel::kDebug);
}

TEST(Config, TheShippedFileShowsTheDefaults) {
  std::string toml = Must(ReadFile(HEARTH_SOURCE_DIR "/config/hearthd.toml"));
  int settings = 0;
  for (size_t at = 0; (at = toml.find("\n#", at)) != std::string::npos; ++at) {
    if (std::isalpha(toml[at + 2]) == 0) continue;
    toml[at + 1] = ' ';
    ++settings;
  }
  EXPECT_EQ(settings, 10);
  const Config shown = Must(ParseConfig(toml, "hearthd.toml"));
  const Config defaults;
  EXPECT_EQ(shown.threads, defaults.threads);
  EXPECT_EQ(shown.kernel_set, defaults.kernel_set);
  EXPECT_EQ(shown.kv_type, defaults.kv_type);
  EXPECT_EQ(shown.speculation, defaults.speculation);
  EXPECT_EQ(shown.step_rows, defaults.step_rows);
  EXPECT_EQ(shown.log_level, defaults.log_level);
}

TEST(Config, ErrorsNameTheLine) {
  EXPECT_PRED_FORMAT2(IsSubstring, "h.toml, line 3: unknown key 'thread'",
                      ErrorIn("threads = 1\n\nthread = 2"));
  EXPECT_PRED_FORMAT2(IsSubstring, "line 2: unknown key 'daemon'", ErrorIn("\n[daemon]\na = 1"));
  EXPECT_PRED_FORMAT2(IsSubstring, "line 1: threads: expected an integer", ErrorIn("threads='2'"));
  EXPECT_PRED_FORMAT2(IsSubstring, "from 1 to 4096", ErrorIn("step_rows = 0"));
  EXPECT_PRED_FORMAT2(IsSubstring, "kv_type: expected", ErrorIn("kv_type = 'q4'"));
  EXPECT_PRED_FORMAT2(IsSubstring, "true or false", ErrorIn("speculation = 1"));
  EXPECT_PRED_FORMAT2(IsSubstring, "line 2", ErrorIn("threads = 1\nsocket = \"open"));
}

TEST(Config, AcceptsAByteOrderMarkAndCrlf) {
  const TempDir folder;
  const Path file = folder.Write("h.toml", "\xEF\xBB\xBFthreads = 2\r\n# é\r\nstep_rows = 8\r\n");
  const Config config = Must(LoadConfig(file));
  EXPECT_EQ(config.threads, 2);
  EXPECT_EQ(config.step_rows, 8);
}

TEST(Config, OnlyANamedFileMustExist) {
  const TempDir folder;
  setenv("XDG_CONFIG_HOME", folder.path().c_str(), 1);
  EXPECT_EQ(Must(LoadConfig({})).threads, 0);
  EXPECT_PRED_FORMAT2(IsSubstring, "absent.toml",
                      MessageOf(LoadConfig(folder.path() / "absent.toml")));
  std::filesystem::create_directory(folder.path() / "hearth");
  folder.Write("hearth/hearthd.toml", "threads = 5");
  EXPECT_EQ(Must(LoadConfig({})).threads, 5);
}

TEST(ByteSize, KnowsBinaryAndDecimalUnits) {
  EXPECT_EQ(Must(ParseByteSize("4096")), 4096);
  EXPECT_EQ(Must(ParseByteSize("2GiB")), 2ULL << 30);
  EXPECT_EQ(Must(ParseByteSize("512M")), 512 << 20);
  EXPECT_EQ(Must(ParseByteSize("1.5 GB")), 1'500'000'000);
  for (const char* bad : {"", "GiB", "0", "-1MiB", "2 parsecs", "nan", "inf", "1e30GiB"}) {
    EXPECT_FALSE(ParseByteSize(bad)) << bad;
  }
}

}  // namespace
}  // namespace hearth
