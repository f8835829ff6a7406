// Unix stream sockets that can pass file descriptors. Like system calls, these functions return -1
// on failure and set errno. None of them raises SIGPIPE.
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

// Never blocks. The caller owns the descriptors that are appended to `descriptors`. If that is
// null, any received descriptors are discarded.
ssize_t ReceiveSome(int socket, std::span<char> buffer, std::vector<int>* descriptors = nullptr);

}  // namespace hearth::ipc
