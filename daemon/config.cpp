#include "daemon/config.h"

#include <toml++/toml.h>

#include <charconv>
#include <utility>

#include "engine/base/thread_pool.h"
#include "ipc/locations.h"

namespace hearth {
namespace {

constexpr size_t kMaxConfigBytes = 32 << 10;

// Past this a step only takes longer to notice a cancel, and needs more working memory.
constexpr int kMaxStepRows = 4096;

// Leaves most of the memory to the weights, which are page cache, and to the device's apps.
constexpr uint64_t kDefaultBudgetDivisor = 4;

Failure Expected(std::string_view what) {
  return Fail(ErrorCode::kInvalidArgument, "expected {}", what);
}

std::string_view TextOf(const toml::node& value) { return value.value_or(std::string_view()); }

Status ReadInteger(const toml::node& value, int least, int most, int& target) {
  const auto number = value.value_exact<int64_t>();
  if (!number || *number < least || *number > most) {
    return Expected(fmt::format("an integer from {} to {}", least, most));
  }
  target = static_cast<int>(*number);
  return {};
}

Status ReadPath(const toml::node& value, Path& target) {
  if (TextOf(value).empty()) return Expected("a path");
  target = TextOf(value);
  return {};
}

Status ReadBudget(const toml::node& value, Config& config) {
  const auto bytes = value.value_exact<int64_t>();
  HEARTH_ASSIGN(config.memory_budget,
                bytes ? ParseByteSize(std::to_string(*bytes)) : ParseByteSize(TextOf(value)));
  return {};
}

Status ReadKernelSet(const toml::node& value, Config& config) {
  if (TextOf(value).empty()) return Expected(R"("auto" or the name of a kernel set)");
  config.kernel_set = TextOf(value) == "auto" ? "" : TextOf(value);
  return {};
}

Status ReadKvType(const toml::node& value, Config& config) {
  config.kv_type = ParseKvType(TextOf(value));
  if (config.kv_type || TextOf(value) == "auto") return {};
  return Expected(R"("auto", "f16", "q8" or "f32")");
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
    {"threads",
     [](auto& value, auto& config) { return ReadInteger(value, 0, kMaxThreads, config.threads); }},
    {"memory_budget", ReadBudget},
    {"kernel_set", ReadKernelSet},
    {"kv_type", ReadKvType},
    {"speculation", ReadSpeculation},
    {"step_rows",
     [](auto& value, auto& config) {
       return ReadInteger(value, 1, kMaxStepRows, config.step_rows);
     }},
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
  if (toml.size() > kMaxConfigBytes) {
    return Fail(ErrorCode::kResourceExhausted, "{} is larger than the limit of {} bytes",
                file.string(), kMaxConfigBytes);
  }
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
  for (Path* path : {&config.socket, &config.state_dir}) {
    if (!path->empty()) *path = file.parent_path() / *path;
  }
  for (Path& path : config.operator_libraries) path = file.parent_path() / path;
  return config;
}

Result<Config> LoadConfig(const Path& file) {
  if (!file.empty()) {
    HEARTH_ASSIGN(const std::string toml, ReadTextFile(file));
    return ParseConfig(toml, file);
  }
  const Path folder = ipc::UserConfigFolder();
  const Path usual = folder / "hearthd.toml";
  std::error_code unreachable;
  if (folder.empty() || !std::filesystem::exists(usual, unreachable)) return Config();
  return LoadConfig(usual);
}

Status ApplyDefaults(uint64_t machine_memory_bytes, Config& config) {
  if (config.state_dir.empty()) config.state_dir = ipc::UserStateFolder();
  if (config.state_dir.empty()) {
    return Fail(ErrorCode::kNotFound, "this user has no home folder; pass --state-dir");
  }
  if (config.socket.empty()) config.socket = ipc::UserSocket();
  if (config.socket.empty()) config.socket = config.state_dir / "hearth.sock";
  if (config.threads == 0) config.threads = AvailableCpus();
  if (config.memory_budget == 0) {
    config.memory_budget = machine_memory_bytes / kDefaultBudgetDivisor;
  }
  return {};
}

}  // namespace hearth
