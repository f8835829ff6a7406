#include "tools/gateway/exchange.h"

#include <netdb.h>
#include <poll.h>

#include <filesystem>

namespace hearth::gateway {
namespace {

constexpr int kClientGone = 499;

// Before it answers, cpp-httplib 0.11 tells a route nothing of its connection but the address.
int FindSocket(const httplib::Request& request) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const int fd = std::stoi(entry.path().filename());
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    auto* address = reinterpret_cast<sockaddr*>(&peer);
    if (getpeername(fd, address, &size) == 0 && peer.ss_family != AF_UNIX &&
        getnameinfo(address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0 &&
        host == request.remote_addr && port == std::to_string(request.remote_port)) {
      return fd;
    }
  }
  throw ApiError(kClientGone, "the connection was closed");
}

const hearth_event* Take(client::Stream& stream) {
  const hearth_event* event = Unwrap(stream.Poll());
  // Half an answer must not pass for a whole one.
  if (event != nullptr && event->finish != nullptr &&
      event->finish->reason == HEARTH_FINISH_CANCELLED)
    throw ApiError(503, "the daemon ended the request early");
  return event;
}

}  // namespace

Exchange::Exchange(const Access& access, const httplib::Request& request)
    : http_socket_(FindSocket(request)),
      daemon_(access.Connect(http_socket_, request.remote_addr)) {}

void Exchange::Wait(int timeout_ms) {
  pollfd watched[] = {{daemon_.descriptor(), POLLIN}, {http_socket_, POLLRDHUP}};
  poll(watched, std::size(watched), timeout_ms);
  if (watched[1].revents != 0) throw ApiError(kClientGone, "the connection was closed");
  // The stream gives a failure, after the events that came before it.
  static_cast<void>(daemon_.Process());
}

const hearth_event& Exchange::Next(client::Stream& stream) {
  for (;; Wait(-1)) {
    if (const hearth_event* event = Take(stream)) return *event;
  }
}

const hearth_event* Exchange::Poll(client::Stream& stream) {
  Wait(0);
  return Take(stream);
}

client::Answer Exchange::Collect(client::Stream& stream) {
  for (client::Answer answer;;) {
    const hearth_event& event = Next(stream);
    answer.Add(event);
    if (event.finish != nullptr) return answer;
  }
}

Json JsonBody(const httplib::Request& request) {
  // About what the daemon takes, which would call a longer request a lack of resources.
  constexpr size_t kMaxBytes = 4 << 20;
  if (request.body.size() > kMaxBytes) {
    throw ApiError(413, fmt::format("the body is longer than the limit of {} bytes", kMaxBytes));
  }
  Json body = Unwrap(ParseJson(request.body, "the body"));
  if (!body.is_object()) throw ApiError(400, "the body is not a JSON object");
  return body;
}

void Reply(httplib::Response& response, const Json& body) {
  response.set_content(Dump(body), "application/json");
}

void ReplyWithEvents(httplib::Response& response, std::function<void(const SendEvent&)> produce) {
  response.set_header("Cache-Control", "no-cache");
  response.set_chunked_content_provider(
      "text/event-stream", [produce = std::move(produce)](size_t, httplib::DataSink& sink) {
        const auto write = [&](const std::string& data) {
          const std::string line = "data: " + data + "\n\n";
          return sink.write(line.data(), line.size());
        };
        try {
          produce([&](const Json& event) {
            if (!write(Dump(event))) throw ApiError(kClientGone, "the connection was closed");
          });
          write("[DONE]");
        } catch (const ApiError& error) {
          write(error.Body());
        } catch (const std::exception& error) {
          write(ApiError(500, error.what()).Body());
        }
        sink.done();
        return true;
      });
}

}  // namespace hearth::gateway
