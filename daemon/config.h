// hearthd's settings. config/hearthd.toml describes each one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/file.h"
#include "engine/base/log.h"
#include "engine/base/result.h"
#include "engine/kernels/kv_layout.h"

namespace hearth {

// Until ApplyDefaults, an empty path or a zero means "not set".
struct Config {
  Path socket;
  Path state_dir;
  int threads = 0;
  uint64_t memory_budget = 0;
  std::string kernel_set;         // Empty: the best that this CPU runs.
  std::optional<KvType> kv_type;  // Unset: each package's own.
  bool speculation = true;
  int step_rows = 128;
  std::vector<Path> operator_libraries;
  LogLevel log_level = LogLevel::kInfo;
};

// "2GiB", "1.5 GB", "512M" (binary, as in systemd) or a number of bytes.
Result<uint64_t> ParseByteSize(std::string_view text);

// An error names the file and the line. Relative paths start from the file's folder.
Result<Config> ParseConfig(std::string_view toml, const Path& file);

// With an empty `file`, reads the user's hearthd.toml if there is one.
Result<Config> LoadConfig(const Path& file);

// Fills in what depends on the user and the machine.
Status ApplyDefaults(uint64_t machine_memory_bytes, Config& config);

}  // namespace hearth
