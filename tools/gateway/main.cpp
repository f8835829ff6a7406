#include <charconv>
#include <csignal>

#include "engine/base/command_line.h"
#include "engine/base/file.h"
#include "tools/gateway/access.h"
#include "tools/gateway/routes.h"

namespace hearth::gateway {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

// Each holds a connection to the daemon. Further requests wait.
constexpr int kThreads = 32;
// An hour of MP3. A body is held in memory.
constexpr size_t kMaxBodyBytes = 64 << 20;
// cpp-httplib matches routes with regular expressions, which recurse on a long path.
constexpr size_t kMaxPathBytes = 512;

void Refuse(Response& response, const ApiError& error) {
  response.status = error.status;
  response.set_content(error.Body(), "application/json");
}

// Turns off features that cpp-httplib applies by default. Its request is const only to handlers.
void Simplify(Request& request) {
  // Brotli at its highest level takes longer than a batch of embeddings does.
  request.headers.erase("Accept-Encoding");
  request.ranges.clear();
  // curl's default, which the library would limit to 8 KiB and parse as a form.
  if (request.get_header_value("Content-Type").starts_with("application/x-www-form-urlencoded"))
    request.headers.erase("Content-Type");
}

Handled Screen(const Access& access, const Request& request, Response& response) {
  Simplify(const_cast<Request&>(request));
  const std::string origin = request.get_header_value("Origin");
  access.CheckHostAndOrigin(request.get_header_value("Host"), origin);
  if (!origin.empty()) response.set_header("Access-Control-Allow-Origin", origin);
  if (request.method == "OPTIONS") {
    response.status = 204;
    response.set_header("Access-Control-Allow-Headers", "*, Authorization");
    return Handled::Handled;
  }
  access.CheckKey(request.get_header_value("Authorization"));
  if (request.path.size() > kMaxPathBytes)
    throw ApiError(414,
                   fmt::format("the path is longer than the limit of {} bytes", kMaxPathBytes));
  if (request.method != "GET" && request.method != "POST") {
    response.set_header("Allow", "GET, POST, OPTIONS");
    throw ApiError(405, "the method must be GET or POST");
  }
  // The library would hold such a body without looking at the limit.
  if (request.has_header("Content-Encoding") || request.has_header("Transfer-Encoding") ||
      (request.method != "GET" && !request.has_header("Content-Length"))) {
    throw ApiError(411, "send the body uncompressed, with its Content-Length");
  }
  return Handled::Unhandled;
}

void Configure(httplib::Server& server, const Access& access) {
  server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  // So that the unread body of a refused request cannot pass for another request.
  server.set_keep_alive_max_count(1);
  server.set_payload_max_length(kMaxBodyBytes).set_tcp_nodelay(true).set_write_timeout(60, 0);
  server.set_pre_routing_handler(std::bind_front(Screen, access));
  server.set_exception_handler([](const Request&, Response& response, std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const ApiError& error) {
      Refuse(response, error);
    } catch (const std::exception& error) {
      Refuse(response, {500, error.what()});
    }
  });
  server.set_error_handler(
      httplib::Server::HandlerWithResponse([](const Request& request, Response& response) {
        if (!response.body.empty()) return Handled::Handled;
        Refuse(response,
               {response.status,
                response.status == 404 ? "there is no route " + request.method + " " + request.path
                : response.status == 413
                    ? fmt::format("the body is longer than the limit of {} bytes", kMaxBodyBytes)
                    : "the request is malformed"});
        return Handled::Handled;
      }));
  const auto with = [access](void (*serve)(const Route&)) -> httplib::Server::Handler {
    return [=](const Request& request, Response& response) {
      serve({request, response, std::make_shared<Exchange>(access, request)});
    };
  };
  server.Get("/v1/models", with(ListModels)).Get("/v1/models/.+", with(ShowModel));
  server.Post("/v1/chat/completions", with(ChatCompletions))
      .Post("/v1/completions", with(Completions));
  server.Post("/v1/embeddings", with(Embeddings));
  server.Post("/v1/audio/transcriptions", with(Transcriptions))
      .Post("/v1/audio/translations", with(Translations));
}

// Gives the port, or -1.
int Bind(httplib::Server& server, const std::string& host, int port) {
  const auto listener = std::make_shared<int>();
  // The library's default would let a second server share the port.
  server.set_socket_options([listener](socket_t fd) {
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    *listener = fd;
  });
  if (port == 0) {
    port = server.bind_to_any_port(host);
  } else if (!server.bind_to_port(host, port)) {
    return -1;
  }
  // With the library's backlog of 5, a burst of callers would wait for TCP to try again.
  return port < 0 || listen(*listener, SOMAXCONN) != 0 ? -1 : port;
}

Result<std::string> ReadKey(const std::string& file) {
  const char* variable = std::getenv("HEARTH_API_KEY");
  if (file.empty()) return variable == nullptr ? "" : variable;
  HEARTH_ASSIGN(const std::string text, ReadTextFile(file));
  std::string key = CLI::detail::trim_copy(text);
  if (key.empty()) return Fail(ErrorCode::kBadFile, "{} holds no key", file);
  return key;
}

Result<int> Main(int argc, char** argv) {
  std::string address = "127.0.0.1:8080", key_file;
  Access access;
  int port = 0;
  CLI::App app(
      "Serves OpenAI's HTTP API, through the daemon. Without a key it serves only its own user and "
      "root, unless the daemon trusts it to say who calls.",
      "hearth gateway");
  app.add_option("--listen", address,
                 "Any address but loopback needs a key. Port 0 takes a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--api-key-file", key_file,
                 "Holds the key that callers must give. Else: HEARTH_API_KEY");
  app.add_option("--allow-origin", access.origins, "Of a web page that may call; may be repeated")
      ->allow_extra_args(false);
  app.add_option("--socket", access.daemon_socket, "The daemon's socket");
  app.callback([&] {
    const char *digits = address.data() + (address.rfind(':') + 1),
               *end = address.data() + address.size();
    if (digits == address.data() || digits == end ||
        std::from_chars(digits, end, port) != std::from_chars_result{end, {}} || port < 0 ||
        port > UINT16_MAX || HostOf(address).empty())
      throw CLI::ValidationError("--listen", "expected HOST:PORT");
  });
  app.footer("Example:\n  hearth gateway --listen 127.0.0.1:8080");
  if (const auto status = Parse(app, argc, argv)) return *status;

  HEARTH_ASSIGN(access.key, ReadKey(key_file));
  const std::string host = HostOf(address);
  if (access.key.empty() && !IsLoopback(host)) {
    return Fail(
        ErrorCode::kPermissionDenied,
        "{} is not loopback, so callers need a key: pass --api-key-file, or set HEARTH_API_KEY",
        host);
  }
  std::signal(SIGPIPE, SIG_IGN);
  // It keeps nothing, and the daemon cancels what was open.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { std::_Exit(0); });
  httplib::Server server;
  Configure(server, access);
  port = Bind(server, host, port);
  if (port < 0) return ErrnoFailure("listen on", address);
  fmt::print(stderr, "hearth gateway: listening on http://{}:{}/v1\n",
             address.substr(0, address.rfind(':')), port);
  if (!server.listen_after_bind()) return ErrnoFailure("accept connections on", address);
  return 0;
}

}  // namespace
}  // namespace hearth::gateway

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth gateway", [&] { return hearth::gateway::Main(argc, argv); });
}
