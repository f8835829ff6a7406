#include "tools/gateway/http/message.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace hearth::gateway {
namespace {

constexpr int kWriteTimeoutMs = 60'000;

}  // namespace

std::string HttpRequest::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

void HttpResponse::AddHeader(std::string_view name, std::string_view value) {
  headers_ += fmt::format("{}: {}\r\n", name, value);
}

void HttpResponse::Begin(int status, std::string_view type) {
  status_ = status;
  if (!type.empty()) AddHeader("Content-Type", type);
  AddHeader("Connection", framing_.keeps_alive ? "keep-alive" : "close");
  unsent_ = fmt::format("HTTP/1.1 {} {}\r\n{}\r\n", status, ReasonPhrase(status), headers_);
}

void HttpResponse::Send(int status, std::string_view type, std::string_view body) {
  if (status != 204) AddHeader("Content-Length", std::to_string(body.size()));
  Begin(status, type);
  if (!framing_.omits_body) unsent_ += body;
}

bool HttpResponse::Stream(std::string_view type, std::string_view part) {
  if (std::exchange(streamed_type_, type).empty()) {
    framing_.keeps_alive &= framing_.takes_chunks;
    if (framing_.takes_chunks) AddHeader("Transfer-Encoding", "chunked");
    AddHeader("Cache-Control", "no-cache");
    Begin(200, type);
  }
  unsent_ +=
      framing_.takes_chunks ? fmt::format("{:x}\r\n{}\r\n", part.size(), part) : std::string(part);
  while (!unsent_.empty()) {
    const ssize_t sent =
        send(framing_.socket, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      unsent_.erase(0, sent);
      continue;
    }
    pollfd writable{framing_.socket, POLLOUT};
    if (errno == EAGAIN && poll(&writable, 1, kWriteTimeoutMs) > 0) continue;
    shutdown(framing_.socket, SHUT_RDWR);
    framing_.keeps_alive = false;
    return false;
  }
  return true;
}

std::string HttpResponse::Finish() {
  if (!streamed_type_.empty() && framing_.takes_chunks) unsent_ += "0\r\n\r\n";
  return std::move(unsent_);
}

}  // namespace hearth::gateway
