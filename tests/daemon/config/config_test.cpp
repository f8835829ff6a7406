#include "daemon/config/config.h"

#include <gtest/gtest.h>

#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {
namespace {

using testing::IsSubstring;

std::string ErrorIn(std::string_view toml) { return MessageOf(ParseConfig(toml, "h.toml")); }

TEST(Config, ReadsKeysOfEveryKind) {
  const Config config = Must(ParseConfig(R"(
      socket = "/run/a b/é.sock"
      state_dir = "state"
      threads = 3
      memory_budget = "1.5GiB"
      kernel_set = "portable"
      kv_type = "q8"
      speculation = false
      step_rows = 64
      snapshot_quota = 0
      admin_group = "root"
      log_level = "debug"
      [access]
      "a model" = ["root", 1001, "@7"])",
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
  EXPECT_EQ(config.snapshot_quota, 0);
  EXPECT_EQ(config.admin_group, 0);
  EXPECT_EQ(config.access.at("a model").users, (std::vector<uid_t>{0, 1001}));
  EXPECT_EQ(config.access.at("a model").groups, std::vector<gid_t>{7});
}

TEST(Config, TheShippedFileShowsTheDefaults) {
  std::string toml = Must(ReadFile(HEARTH_SOURCE_DIR "/config/hearthd.toml"));
  int settings = 0;
  for (size_t at = 0; (at = toml.find("\n#", at)) != std::string::npos; ++at) {
    if (std::isalpha(toml[at + 2]) == 0) continue;
    toml[at + 1] = ' ';
    ++settings;
  }
  EXPECT_EQ(settings, 24);
  const Config shown = Must(ParseConfig(toml, "hearthd.toml"));
  const Config defaults;
  EXPECT_EQ(shown.threads, defaults.threads);
  EXPECT_EQ(shown.kernel_set, defaults.kernel_set);
  EXPECT_EQ(shown.kv_type, defaults.kv_type);
  EXPECT_EQ(shown.speculation, defaults.speculation);
  EXPECT_EQ(shown.step_rows, defaults.step_rows);
  EXPECT_EQ(shown.max_kv_per_uid, defaults.max_kv_per_uid);
  EXPECT_EQ(shown.snapshot_quota, defaults.snapshot_quota);
  EXPECT_EQ(shown.snapshot_idle_seconds, defaults.snapshot_idle_seconds);
  EXPECT_EQ(shown.max_connections_per_uid, defaults.max_connections_per_uid);
  EXPECT_EQ(shown.max_requests_per_uid, defaults.max_requests_per_uid);
  EXPECT_EQ(shown.drain_seconds, defaults.drain_seconds);
  EXPECT_EQ(shown.idle_exit_seconds, defaults.idle_exit_seconds);
  EXPECT_EQ(shown.log_level, defaults.log_level);
}

TEST(Config, ReadsEachModelsSettings) {
  const Config config = Must(ParseConfig(R"(
      [models."a model"]
      pin = true
      aliases = ["default"]
      draft = "small"
      system_prompt = "Be brief."
      temperature = 1
      top_p = 0.9)",
                                         "h.toml"));
  const ModelSettings& model = config.models.at("a model");
  EXPECT_TRUE(model.pin && !model.preload && !model.top_k);
  EXPECT_EQ(model.aliases, std::vector<std::string>{"default"});
  EXPECT_EQ(model.draft, "small");
  EXPECT_EQ(model.system_prompt, "Be brief.");
  EXPECT_EQ(model.temperature, 1);
  EXPECT_EQ(model.top_p, 0.9f);
}

TEST(Config, RefusesAModelSettingThatCannotBeApplied) {
  for (const auto& [toml, cause] :
       {std::pair("[models.m]\n\npinned = true", "m: pinned (line 3): unknown key"),
        {"models.m.pin = 1", "true or false"},
        {"models.m.top_k = 1.0", "an integer"},
        {"models.m.temperature = true", "a number"},
        {"models.m.top_p = 2", "top_p is 2"},
        {"models.m.aliases = [1]", "a list of names"},
        {"models.m.draft = 1", "a model's name"},
        {"models.m.draft = ''", "model name"},
        {"models.m.draft = 'm'", "the draft 'm' is the model itself"},
        {"models.m = {draft = 'a', aliases = ['a']}", "the draft 'a' is the model itself"},
        {"models.m = true", "a table"},
        {"models.m.aliases = ['a']\nmodels.n.aliases = ['a']", "'a' is an alias"},
        {"models.m.aliases = ['a']\nmodels.a.pin = true", "'a' is an alias"},
        {"models.m.aliases = ['a']\naccess.a = []", "'a' is an alias"}})
    EXPECT_PRED_FORMAT2(IsSubstring, cause, ErrorIn(toml));
}

TEST(Config, ErrorsNameTheLine) {
  EXPECT_PRED_FORMAT2(IsSubstring, "h.toml, line 3: unknown key 'thread'",
                      ErrorIn("threads = 1\n\nthread = 2"));
  EXPECT_PRED_FORMAT2(IsSubstring, "line 2: unknown key 'daemon'", ErrorIn("\n[daemon]\na = 1"));
  EXPECT_PRED_FORMAT2(IsSubstring, "line 1: threads: expected an integer", ErrorIn("threads='2'"));
  EXPECT_PRED_FORMAT2(IsSubstring, "from 1 to 4096", ErrorIn("step_rows = 0"));
  EXPECT_PRED_FORMAT2(IsSubstring, "kv_type: expected", ErrorIn("kv_type = 'q4'"));
  EXPECT_PRED_FORMAT2(IsSubstring, "no group 'nobody here'",
                      ErrorIn("admin_group = 'nobody here'"));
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

Config DefaultsUnder(const std::map<std::string, std::string>& files) {
  const TempDir root;
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.Write(name, content);
  }
  Machine machine = ReadMachine(root.path());
  machine.cpus = 8;
  Config config{.state_dir = "state"};
  Must(ApplyDefaults(machine, config));
  return config;
}

TEST(Config, DefaultsFollowTheTightestControlGroup) {
  const Config unified =
      DefaultsUnder({{"proc/self/cgroup", "0::/a.slice/b.service\n"},
                     {"sys/fs/cgroup/a.slice/memory.max", "100000000\n"},
                     {"sys/fs/cgroup/a.slice/cpu.max", "max 100000\n"},
                     {"sys/fs/cgroup/a.slice/b.service/memory.max", "max\n"},
                     {"sys/fs/cgroup/a.slice/b.service/cpu.max", "250000 100000\n"}});
  EXPECT_EQ(unified.memory_budget, 90'000'000);
  EXPECT_EQ(unified.threads, 2);

  const Config legacy =
      DefaultsUnder({{"proc/self/cgroup", "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n"},
                     {"sys/fs/cgroup/memory/memory.limit_in_bytes", "200000000\n"},
                     {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                     {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}});
  EXPECT_EQ(legacy.memory_budget, 180'000'000);
  EXPECT_EQ(legacy.threads, 1);

  const Config unlimited = DefaultsUnder({});
  EXPECT_EQ(unlimited.memory_budget, ReadMachine().memory_bytes / 3 * 2);
  EXPECT_EQ(unlimited.threads, 8);
}

TEST(Config, TheDefaultBudgetLeavesRoomForStacksUnderAResourceLimit) {
  const Machine machine{
      .memory_bytes = 1 << 30, .mappable_bytes = 120 << 20, .thread_stack_bytes = 8 << 20};
  Config fitting{.state_dir = "state", .threads = 1};
  Must(ApplyDefaults(machine, fitting));
  EXPECT_EQ(fitting.memory_budget, 30 << 20);
  Config crowded{.state_dir = "state", .threads = 8};
  EXPECT_PRED_FORMAT2(IsSubstring, "stacks of 17 threads",
                      MessageOf(ApplyDefaults(machine, crowded)));
  Config chosen{.state_dir = "state", .threads = 1, .memory_budget = 500 << 20};
  Must(ApplyDefaults(machine, chosen));
  EXPECT_EQ(chosen.memory_budget, 500 << 20);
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
