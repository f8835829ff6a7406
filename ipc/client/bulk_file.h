// A file in memory, for tensors and pixels that are too large for a frame.
#pragma once

#include <cstdio>
#include <memory>
#include <string_view>

#include "ipc/client/session.h"

namespace hearth::ipc {

// Leaves room in a frame for text, names and shapes.
inline constexpr size_t kMostInlineBytes = kMaxRequestBytes / 2;

class BulkFile {
 public:
  // Returns the offset that the bytes got.
  Outcome<uint64_t> Append(std::string_view bytes);

  // Moves the pixels of the request's pictures here, if they are too large for a frame.
  Outcome<void> TakePictures(Request& request);

  // -1 until something is appended.
  int descriptor() const { return file_ ? fileno(file_.get()) : -1; }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

}  // namespace hearth::ipc
