#include "tools/transcribe/pipe.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <memory>
#include <thread>
#include <vector>

namespace hearth {
namespace {

// `head` and then the rest, until either side ends or `stop` is readable.
bool Copy(const std::string& head, int from, int to, int stop) {
  if (!WriteAll(to, std::as_bytes(std::span(head)))) return false;
  std::vector<std::byte> piece(64 << 10);
  for (bool stopped = false; !stopped;) {
    pollfd watched[] = {{from, POLLIN}, {stop, POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(watched, std::size(watched), -1)) < 0) return false;
    stopped = watched[1].revents != 0;
    if (stopped) {
      int waiting = 0;
      if (ioctl(from, FIONREAD, &waiting) != 0 || waiting == 0) break;
      piece.resize(waiting);
    }
    const ssize_t count = TEMP_FAILURE_RETRY(read(from, piece.data(), piece.size()));
    if (count <= 0) return count == 0;
    if (!WriteAll(to, std::span(piece).first(count))) return false;
  }
  return true;
}

}  // namespace

Result<UniqueFd> MakeDecodable(UniqueFd source, const std::string& name, PipeOptions options) {
  std::string magic;
  for (char byte = 0; magic.size() < 4 && read(source.get(), &byte, 1) == 1;) magic += byte;
  if (magic == "RIFF") {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return ErrnoFailure("read", name);
    std::thread([magic, options, from = std::move(source), to = UniqueFd(ends[1])] {
      Copy(magic, from.get(), to.get(), options.stop);
    }).detach();
    return UniqueFd(ends[0]);
  }
  if (options.live && !magic.empty()) {
    return Fail(ErrorCode::kInvalidArgument,
                "--live needs WAV on a pipe, and {} is not WAV; sox or ffmpeg can convert it",
                name);
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  UniqueFd copy(file ? dup(fileno(file.get())) : -1);
  if (!copy || !Copy(magic, source.get(), copy.get(), -1) || lseek(copy.get(), 0, SEEK_SET) != 0) {
    return ErrnoFailure("keep a temporary copy of", name);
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
