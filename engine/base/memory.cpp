#include "engine/base/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <string>

#include "engine/base/file.h"

namespace hearth {

Result<Buffer> Buffer::Allocate(size_t bytes) {
  Buffer buffer;
  if (bytes == 0) return buffer;
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    return Fail(ErrorCode::kResourceExhausted, "out of memory: cannot allocate {} bytes", bytes);
  }
  buffer.data_ = static_cast<std::byte*>(data);
  buffer.size_ = bytes;
  return buffer;
}

Result<Buffer> Buffer::Allocate(size_t bytes, const Relief& relief) {
  Result<Buffer> buffer = Allocate(bytes);
  while (!buffer && relief && relief()) buffer = Allocate(bytes);
  return buffer;
}

Buffer::~Buffer() {
  if (data_ != nullptr) munmap(data_, size_);
}

uint64_t PrivateMemoryBytes() {
  constexpr std::string_view kLabel = "RssAnon:";
  const std::string status = ReadFile("/proc/self/status").value_or("");
  const size_t at = status.find(kLabel);
  if (at == std::string::npos) return 0;
  return std::strtoull(status.c_str() + at + kLabel.size(), nullptr, 10) * 1024;
}

}  // namespace hearth
