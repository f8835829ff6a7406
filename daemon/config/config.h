// hearthd's settings. config/hearthd.toml describes each one.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/config/model_settings.h"
#include "engine/base/file.h"
#include "engine/base/log.h"
#include "engine/base/machine.h"
#include "engine/base/result.h"
#include "engine/gpu/device_choice.h"
#include "engine/kernels/kv_layout.h"
#include "engine/matmul/product.h"

namespace hearth {

struct AccessList {
  std::vector<uid_t> users;
  std::vector<gid_t> groups;
};

// Until ApplyDefaults, an empty path or a zero means "not set".
struct Config {
  Path socket;
  Path state_dir;
  int threads = 0;
  uint64_t memory_budget = 0;
  DeviceChoice device = DeviceChoice::kAuto;
  std::string kernel_set;         // Empty: the best that this CPU runs.
  std::optional<KvType> kv_type;  // Unset: each package's own.
  int step_rows = kPassRows;
  std::vector<Path> operator_libraries;
  uint64_t max_kv_per_uid = 0;  // 0 for no limit.
  uint64_t snapshot_quota = uint64_t{2} << 30;
  // Ten years at this rate write 2 TB. A 16 GB eMMC with 1,000 erase cycles survives twice that,
  // even with a write amplification of four.
  uint64_t snapshot_daily_writes = 512 << 20;
  int snapshot_idle_seconds = 30;

  // The settings below can be reloaded while the daemon runs.
  Path model_dir;
  bool speculation = true;
  std::optional<gid_t> admin_group;
  // By model name. Anyone may use a model that is not listed.
  std::map<std::string, AccessList> access;
  std::vector<uid_t> trusted_gateways;  // Users who may connect on behalf of other users.
  SettingsByModel models;
  int max_connections_per_uid = 128;
  int max_requests_per_uid = 256;
  int drain_seconds = 5;
  int idle_exit_seconds = 0;  // 0 for never.
  LogLevel log_level = LogLevel::kInfo;
};

// Parses "2GiB", "1.5 GB", "512M" (binary, as in systemd) or a number of bytes.
Result<uint64_t> ParseByteSize(std::string_view text);

// An error names the file and the line. Relative paths start from the file's folder.
Result<Config> ParseConfig(std::string_view toml, const Path& file);

// With an empty `file`, reads the user's hearthd.toml if there is one.
Result<Config> LoadConfig(const Path& file);

// Fills in what depends on the user and the machine.
Status ApplyDefaults(const Machine& machine, Config& config);

// Copies the reloadable settings from `fresh` to `config`. Returns the keys of the settings that
// differ but need a restart.
std::vector<std::string_view> TakeReloadable(Config fresh, Config& config);

}  // namespace hearth
