#include "daemon/conversations/deletion_reserve.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

namespace hearth {
namespace {

struct Sizes {
  uint64_t wanted = 0;
  uint64_t held = 0;
};

Sizes SizesOf(const Path& file) {
  constexpr uint64_t kBlockBytes = 512;
  struct stat info {};
  if (stat(file.c_str(), &info) != 0) return {};
  return {static_cast<uint64_t>(info.st_size), info.st_blocks * kBlockBytes};
}

}  // namespace

uint64_t DeletionReserve::Missing(uint64_t bytes) const {
  const auto [wanted, held] = SizesOf(file_);
  return std::max({wanted, bytes, held}) - held;
}

Status DeletionReserve::Hold(uint64_t bytes) const {
  if (Missing(bytes) == 0) return {};
  const UniqueFd fd(open(file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!fd) return ErrnoFailure("write", file_);
  const auto size = static_cast<off_t>(std::max(bytes, SizesOf(file_).wanted));
  // A file system that cannot set space aside would compress zeros away, and so has no reserve.
  if (fallocate(fd.get(), 0, 0, size) == 0 || errno == EOPNOTSUPP) return {};
  return ErrnoFailure("write", file_);
}

void DeletionReserve::Release() const {
  const auto size = static_cast<off_t>(SizesOf(file_).wanted);
  if (truncate(file_.c_str(), 0) == 0) std::ignore = truncate(file_.c_str(), size);
}

}  // namespace hearth
