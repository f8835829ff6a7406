#include "tools/audio/byte_source.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <memory>

namespace hearth {

Result<std::string> ByteSource::Read(size_t count) {
  std::string bytes(count, '\0');
  size_t filled = 0;
  while (filled < count) {
    pollfd watched[] = {{fd_, POLLIN}, {stop_, POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(watched, std::size(watched), -1)) < 0)
      return ErrnoFailure("read", "it");
    if (int waiting = 0; watched[1].revents != 0 && !left_)
      left_ = ioctl(fd_, FIONREAD, &waiting) == 0 ? waiting : 0;
    const size_t wanted = std::min(count - filled, left_.value_or(count));
    const ssize_t got = wanted > 0 ? TEMP_FAILURE_RETRY(read(fd_, &bytes[filled], wanted)) : 0;
    if (got < 0) return ErrnoFailure("read", "it");
    if (got == 0) break;
    filled += got;
    if (left_) *left_ -= got;
  }
  bytes.resize(filled);
  return bytes;
}

Result<UniqueFd> ByteSource::Spool(std::string head) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  UniqueFd copy(file ? dup(fileno(file.get())) : -1);
  for (std::string piece = std::move(head); !piece.empty();) {
    if (!copy || !WriteAll(copy.get(), std::as_bytes(std::span(piece))))
      return ErrnoFailure("keep a temporary copy of", "it");
    HEARTH_ASSIGN(piece, Read(64 << 10));
  }
  return copy;
}

bool WriteAll(int fd, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace hearth
