#include "ipc/socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace hearth::ipc {
namespace {

struct DescriptorSpace {
  alignas(cmsghdr) char bytes[CMSG_SPACE(sizeof(int))] = {};
};

template <class Attach>
int OpenSocket(const std::string& path, const Attach& attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) {
    errno = path.empty() ? ENOENT : ENAMETOOLONG;
    return -1;
  }
  path.copy(address.sun_path, path.size());
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0 || attach(fd, reinterpret_cast<const sockaddr*>(&address))) return fd;
  const int cause = errno;
  close(fd);
  errno = cause;
  return -1;
}

}  // namespace

int ConnectTo(const std::string& path) {
  return OpenSocket(path, [](int fd, const sockaddr* address) {
    return TEMP_FAILURE_RETRY(connect(fd, address, sizeof(sockaddr_un))) == 0;
  });
}

int ListenAt(const std::string& path) {
  return OpenSocket(path, [](int fd, const sockaddr* address) {
    return bind(fd, address, sizeof(sockaddr_un)) == 0 && listen(fd, SOMAXCONN) == 0;
  });
}

ssize_t SendSome(int socket, std::string_view bytes, int descriptor) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorSpace space;
  if (descriptor >= 0) {
    message.msg_control = space.bytes;
    message.msg_controllen = sizeof space.bytes;
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

ssize_t ReceiveSome(int socket, std::span<char> buffer, std::vector<int>* descriptors) {
  iovec data{buffer.data(), buffer.size()};
  msghdr message{.msg_iov = &data, .msg_iovlen = 1};
  DescriptorSpace space;
  if (descriptors != nullptr) {
    message.msg_control = space.bytes;
    message.msg_controllen = sizeof space.bytes;
  }
  const ssize_t count =
      TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
  const cmsghdr* header = count < 0 ? nullptr : CMSG_FIRSTHDR(&message);
  if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
    // Alignment leaves room for more than the one that was asked for.
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
      std::memcpy(&descriptors->emplace_back(), CMSG_DATA(header) + at, sizeof(int));
    }
  }
  return count;
}

}  // namespace hearth::ipc
