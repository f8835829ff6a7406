#include "engine/base/user_namespace.h"

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "engine/base/file.h"

namespace hearth {
namespace {

// Nothing if every id is mapped. A kernel without user namespaces has no map.
std::optional<uint32_t> OverflowId(const char* map_file, const char* overflow_file) {
  const Result<std::string> map = ReadFile(map_file);
  if (!map) return std::nullopt;
  std::istringstream lines(*map);
  uint64_t mapped = 0;
  for (uint64_t inside = 0, outside = 0, count = 0; lines >> inside >> outside >> count;)
    mapped += count;
  if (mapped >= UINT32_MAX) return std::nullopt;
  return std::strtoul(ReadFile(overflow_file).value_or("65534").c_str(), nullptr, 10);
}

// Read at the start, while descriptors are sure to be free. A map is written only once, so a later
// one can only make this too strict.
const std::optional<uint32_t> overflow_uid =
    OverflowId("/proc/self/uid_map", "/proc/sys/kernel/overflowuid");
const std::optional<uint32_t> overflow_gid =
    OverflowId("/proc/self/gid_map", "/proc/sys/kernel/overflowgid");

}  // namespace

Status CheckUidIsMapped(uid_t uid) {
  if (uid != overflow_uid) return {};
  return Fail(ErrorCode::kPermissionDenied,
              "permission denied: the server's user namespace does not map the caller's uid, so it "
              "cannot be told from other users (all appear as {}); map it, or run the server "
              "outside the namespace",
              uid);
}

bool IsGidMapped(gid_t gid) { return gid != overflow_gid; }

}  // namespace hearth
