#include "daemon/config/config.h"

#include <grp.h>
#include <pwd.h>
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <utility>

#include "daemon/config/model_table.h"
#include "engine/base/thread_pool.h"
#include "ipc/locations.h"

namespace hearth {
namespace {

constexpr size_t kMaxConfigBytes = 32 << 10;

// Past this a step only takes longer to notice a cancel, and needs more working memory.
constexpr int kMaxStepRows = 4096;

// A year.
constexpr int kMaxSeconds = 366 * 24 * 60 * 60;
constexpr int kMaxCount = 65536;

Failure Expected(std::string_view what) {
  return Fail(ErrorCode::kInvalidArgument, "expected {}", what);
}

std::string_view TextOf(const toml::node& value) { return value.value_or(std::string_view()); }

Status ReadPath(const toml::node& value, Path& target) {
  if (TextOf(value).empty()) return Expected("a path");
  target = TextOf(value);
  return {};
}

Status ReadSize(const toml::node& value, bool may_be_zero, uint64_t& target) {
  const auto bytes = value.value_exact<int64_t>();
  const std::string text = bytes ? std::to_string(*bytes) : std::string(TextOf(value));
  HEARTH_ASSIGN(target, may_be_zero && text == "0" ? 0 : ParseByteSize(text));
  return {};
}

// A user or a group, by its number or its name.
Result<uint32_t> FindId(std::string_view name, bool is_group) {
  uint32_t id = 0;
  const auto number = std::from_chars(name.begin(), name.end(), id);
  if (number.ec == std::errc() && number.ptr == name.end()) return id;
  const std::string text(name);
  if (const group* found = is_group ? getgrnam(text.c_str()) : nullptr) return found->gr_gid;
  if (const passwd* found = is_group ? nullptr : getpwnam(text.c_str())) return found->pw_uid;
  return Fail(ErrorCode::kNotFound, "there is no {} '{}'", is_group ? "group" : "user", name);
}

std::string NameOf(const toml::node& value) {
  return value.is_integer() ? std::to_string(value.value_or(int64_t{0}))
                            : std::string(TextOf(value));
}

Status ReadAdminGroup(const toml::node& value, Config& config) {
  HEARTH_ASSIGN(config.admin_group, FindId(NameOf(value), /*is_group=*/true));
  return {};
}

Status ReadAccess(const toml::node& value, Config& config) {
  const auto malformed = [] {
    return Expected(R"(a table of lists, such as model = ["user", "@group"])");
  };
  if (!value.is_table()) return malformed();
  for (const auto& [model, names] : *value.as_table()) {
    if (!names.is_array()) return malformed();
    AccessList& list = config.access[std::string(model.str())];
    for (const toml::node& entry : *names.as_array()) {
      const std::string name = NameOf(entry);
      const bool is_group = name.starts_with('@');
      HEARTH_ASSIGN(const uint32_t id, FindId(name.substr(is_group ? 1 : 0), is_group));
      (is_group ? list.groups : list.users).push_back(id);
    }
  }
  return {};
}

Status ReadTrustedGateways(const toml::node& value, Config& config) {
  if (!value.is_array()) return Expected("a list of users");
  for (const toml::node& user : *value.as_array()) {
    HEARTH_ASSIGN(config.trusted_gateways.emplace_back(), FindId(NameOf(user), /*is_group=*/false));
  }
  return {};
}

template <int Config::*kSetting, int kLeast, int kMost>
Status ReadInteger(const toml::node& value, Config& config) {
  const auto number = value.value_exact<int64_t>();
  if (!number || *number < kLeast || *number > kMost) {
    return Expected(fmt::format("an integer from {} to {}", kLeast, kMost));
  }
  config.*kSetting = static_cast<int>(*number);
  return {};
}

Status ReadKernelSet(const toml::node& value, Config& config) {
  if (TextOf(value).empty()) return Expected(R"("auto" or the name of a kernel set)");
  config.kernel_set = TextOf(value) == "auto" ? "" : TextOf(value);
  return {};
}

Status ReadDevice(const toml::node& value, Config& config) {
  const std::optional<DeviceChoice> choice = ParseDeviceChoice(TextOf(value));
  if (!choice) return Expected(R"("auto", "cpu" or "vulkan")");
  config.device = *choice;
  return {};
}

Status ReadKvType(const toml::node& value, Config& config) {
  config.kv_type = ParseKvType(TextOf(value));
  if (config.kv_type || TextOf(value) == "auto") return {};
  return Expected(R"("auto", "f16", "q16", "q8" or "f32")");
}

Status ReadSpeculation(const toml::node& value, Config& config) {
  if (!value.is_boolean()) return Expected("true or false");
  config.speculation = value.value_or(true);
  return {};
}

Status ReadLibraries(const toml::node& value, Config& config) {
  if (!value.is_array()) return Expected("a list of paths");
  for (const toml::node& path : *value.as_array()) {
    HEARTH_TRY(ReadPath(path, config.operator_libraries.emplace_back()));
  }
  return {};
}

Status ReadLogLevel(const toml::node& value, Config& config) {
  constexpr std::pair<std::string_view, LogLevel> kLevels[] = {{"error", LogLevel::kError},
                                                               {"warning", LogLevel::kWarning},
                                                               {"info", LogLevel::kInfo},
                                                               {"debug", LogLevel::kDebug}};
  for (const auto& [name, level] : kLevels) {
    if (TextOf(value) != name) continue;
    config.log_level = level;
    return {};
  }
  return Expected(R"("error", "warning", "info" or "debug")");
}

struct Setting {
  std::string_view key;
  Status (*read)(const toml::node& value, Config& config);
};

constexpr Setting kSettings[] = {
    {"socket", [](auto& value, auto& config) { return ReadPath(value, config.socket); }},
    {"state_dir", [](auto& value, auto& config) { return ReadPath(value, config.state_dir); }},
    {"model_dir", [](auto& value, auto& config) { return ReadPath(value, config.model_dir); }},
    {"threads", ReadInteger<&Config::threads, 0, kMaxThreads>},
    {"memory_budget",
     [](auto& value, auto& config) { return ReadSize(value, false, config.memory_budget); }},
    {"device", ReadDevice},
    {"kernel_set", ReadKernelSet},
    {"kv_type", ReadKvType},
    {"speculation", ReadSpeculation},
    {"step_rows", ReadInteger<&Config::step_rows, 1, kMaxStepRows>},
    {"snapshot_quota",
     [](auto& value, auto& config) { return ReadSize(value, true, config.snapshot_quota); }},
    {"snapshot_daily_writes",
     [](auto& value, auto& config) { return ReadSize(value, true, config.snapshot_daily_writes); }},
    {"snapshot_idle_seconds", ReadInteger<&Config::snapshot_idle_seconds, 0, kMaxSeconds>},
    {"admin_group", ReadAdminGroup},
    {"access", ReadAccess},
    {"models", ReadModels},
    {"trusted_gateways", ReadTrustedGateways},
    {"max_connections_per_uid", ReadInteger<&Config::max_connections_per_uid, 1, kMaxCount>},
    {"max_requests_per_uid", ReadInteger<&Config::max_requests_per_uid, 1, kMaxCount>},
    {"max_kv_per_uid",
     [](auto& value, auto& config) { return ReadSize(value, true, config.max_kv_per_uid); }},
    {"drain_seconds", ReadInteger<&Config::drain_seconds, 0, kMaxSeconds>},
    {"idle_exit_seconds", ReadInteger<&Config::idle_exit_seconds, 0, kMaxSeconds>},
    {"operator_libraries", ReadLibraries},
    {"log_level", ReadLogLevel},
};

Status ReadSetting(std::string_view key, const toml::node& value, Config& config) {
  std::string known;
  for (const Setting& setting : kSettings) {
    if (setting.key == key) {
      const Status read = setting.read(value, config);
      return read ? read : InContext(key, read.error());
    }
    known.append(known.empty() ? "" : ", ").append(setting.key);
  }
  return Fail(ErrorCode::kInvalidArgument, "unknown key '{}'; the keys are {}", key, known);
}

// RLIMIT_DATA and RLIMIT_AS count what is mapped, and the budget counts what is in use.
Result<uint64_t> BudgetUnderResourceLimits(const Machine& machine, int computing_threads) {
  // The Service's six worker threads, the kv-writer and the two readers. The event loop's stack is
  // already counted.
  constexpr int kOtherThreads = 9;
  constexpr uint64_t kLeastRoomBytes = 8 << 20;
  if (!machine.mappable_bytes) return UINT64_MAX;
  const int threads = computing_threads + kOtherThreads;
  const uint64_t stacks = threads * machine.thread_stack_bytes;
  if (*machine.mappable_bytes < stacks + kLeastRoomBytes) {
    return Fail(ErrorCode::kResourceExhausted,
                "RLIMIT_DATA or RLIMIT_AS leaves {} bytes, and the stacks of {} threads take {}; "
                "raise that limit, or lower RLIMIT_STACK or --threads",
                *machine.mappable_bytes, threads, stacks);
  }
  // A quarter is for the heap's free space, and for packages that are mapped but not loaded.
  return (*machine.mappable_bytes - stacks) / 4 * 3;
}

}  // namespace

Result<uint64_t> ParseByteSize(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},         {"B", 1},      {"K", 0x1p10},   {"KiB", 0x1p10}, {"kB", 1e3},
      {"KB", 1e3},     {"M", 0x1p20}, {"MiB", 0x1p20}, {"MB", 1e6},     {"G", 0x1p30},
      {"GiB", 0x1p30}, {"GB", 1e9},   {"T", 0x1p40},   {"TiB", 0x1p40}, {"TB", 1e12}};
  double amount = 0;
  const auto number = std::from_chars(text.data(), text.data() + text.size(), amount);
  std::string_view unit = text.substr(number.ptr - text.data());
  if (unit.starts_with(' ')) unit.remove_prefix(1);
  for (const auto& [name, scale] : kUnits) {
    const double bytes = amount * scale;
    if (unit == name && bytes >= 1 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
  }
  return Expected("a size such as 512MiB or 2GiB");
}

Result<Config> ParseConfig(std::string_view toml, const Path& file) {
  const auto place = [&](const toml::source_region& region) {
    return fmt::format("{}, line {}", file.string(), region.begin.line);
  };
  toml::table table;
  try {
    table = toml::parse(toml);
  } catch (const toml::parse_error& error) {
    return Fail(ErrorCode::kBadFile, "{}: {}", place(error.source()), error.description());
  }
  Config config;
  for (const auto& [key, value] : table) {
    const Status read = ReadSetting(key.str(), value, config);
    if (!read) return InContext(place(key.source()), read.error());
  }
  if (const Status distinct = CheckAliases(config); !distinct)
    return InContext(file.string(), distinct.error());
  for (Path* path : {&config.socket, &config.state_dir, &config.model_dir}) {
    if (!path->empty()) *path = file.parent_path() / *path;
  }
  for (Path& path : config.operator_libraries) path = file.parent_path() / path;
  return config;
}

Result<Config> LoadConfig(const Path& file) {
  if (!file.empty()) {
    HEARTH_ASSIGN(std::string toml, ReadTextFile(file, kMaxConfigBytes));
    // TOML takes CRLF, but no CR alone.
    for (size_t at = 0; at < toml.size(); ++at) {
      if (toml[at] == '\r' && toml[at + 1] != '\n') toml[at] = '\n';
    }
    return ParseConfig(toml, file);
  }
  const Path folder = ipc::UserConfigFolder();
  const Path usual = folder / "hearthd.toml";
  std::error_code unreachable;
  if (folder.empty() || !std::filesystem::exists(usual, unreachable)) return Config();
  return LoadConfig(usual);
}

Status ApplyDefaults(const Machine& machine, Config& config) {
  if (config.state_dir.empty()) config.state_dir = ipc::UserStateFolder();
  if (config.state_dir.empty()) {
    return Fail(ErrorCode::kNotFound, "this user has no home folder; pass --state-dir");
  }
  if (config.socket.empty()) config.socket = ipc::UserSocket();
  if (config.socket.empty()) config.socket = config.state_dir / "hearth.sock";
  if (config.threads == 0) config.threads = DefaultThreads(machine);
  if (config.memory_budget == 0) {
    // A group's limit also covers the program, the kernel's buffers and the disk cache.
    config.memory_budget =
        std::min(machine.memory_bytes / 3 * 2, machine.memory_limit.value_or(UINT64_MAX) / 10 * 9);
    HEARTH_ASSIGN(const uint64_t mappable, BudgetUnderResourceLimits(machine, config.threads));
    config.memory_budget = std::min(config.memory_budget, mappable);
  }
  return {};
}

std::vector<std::string_view> TakeReloadable(Config fresh, Config& config) {
  std::vector<std::string_view> refused;
  const auto keep = [&](std::string_view key, auto setting) {
    if (std::exchange(fresh.*setting, config.*setting) != config.*setting) refused.push_back(key);
  };
  keep("socket", &Config::socket);
  keep("state_dir", &Config::state_dir);
  keep("threads", &Config::threads);
  keep("memory_budget", &Config::memory_budget);
  keep("device", &Config::device);
  keep("kernel_set", &Config::kernel_set);
  keep("kv_type", &Config::kv_type);
  keep("step_rows", &Config::step_rows);
  keep("operator_libraries", &Config::operator_libraries);
  keep("max_kv_per_uid", &Config::max_kv_per_uid);
  keep("snapshot_quota", &Config::snapshot_quota);
  keep("snapshot_daily_writes", &Config::snapshot_daily_writes);
  keep("snapshot_idle_seconds", &Config::snapshot_idle_seconds);
  config = std::move(fresh);
  return refused;
}

}  // namespace hearth
