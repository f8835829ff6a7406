// Unix stream sockets that carry descriptors. Failures are reported as the system calls do: -1,
// with the cause in errno. Nothing here raises SIGPIPE.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::ipc {

// Each returns a new close-on-exec descriptor.
int ConnectTo(const std::string& path);
int ListenAt(const std::string& path);

// Never blocks. A `descriptor` other than -1 travels with the first byte.
ssize_t SendSome(int socket, std::string_view bytes, int descriptor = -1);

// Never blocks. The caller owns what is added to `descriptors`; if it is null, they are discarded.
ssize_t ReceiveSome(int socket, std::span<char> buffer, std::vector<int>* descriptors = nullptr);

}  // namespace hearth::ipc
