#include <csignal>

#include "engine/base/command_line.h"
#include "engine/base/file.h"
#include "tools/gateway/router.h"
#include "tools/serving/address.h"

namespace hearth::gateway {
namespace {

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
  bool is_quiet = false;
  CLI::App app(
      "Serves the HTTP APIs of OpenAI, Ollama and Anthropic, through the daemon. Without a key it "
      "serves only its own user and root, unless the daemon trusts it to say who calls.",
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
  app.add_flag("--quiet", is_quiet, "Log no requests");
  app.callback([&] {
    if (!serving::PortOf(address)) throw CLI::ValidationError("--listen", "expected HOST:PORT");
  });
  app.footer("Example:\n  hearth gateway --listen 127.0.0.1:8080");
  if (const auto status = Parse(app, argc, argv)) return *status;

  HEARTH_ASSIGN(access.key, ReadKey(key_file));
  const std::string host = serving::HostOf(address);
  if (access.key.empty() && !serving::IsLoopback(host)) {
    return Fail(
        ErrorCode::kPermissionDenied,
        "{} is not loopback, so callers need a key: pass --api-key-file, or set HEARTH_API_KEY",
        host);
  }
  std::signal(SIGPIPE, SIG_IGN);
  // It keeps nothing, and the daemon cancels what was open.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { std::_Exit(0); });
  Router router(std::move(access), !is_quiet);
  HEARTH_TRY(RunHttpServer(host, serving::PortOf(address).value_or(0), router, [&](int bound) {
    fmt::print(stderr, "hearth gateway: listening on http://{}:{}/v1\n",
               address.substr(0, address.rfind(':')), bound);
  }));
  return 0;
}

}  // namespace
}  // namespace hearth::gateway

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth gateway", [&] { return hearth::gateway::Main(argc, argv); });
}
