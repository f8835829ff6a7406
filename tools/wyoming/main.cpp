#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "engine/base/command_line.h"
#include "engine/base/file.h"
#include "tools/cli/client_support.h"
#include "tools/serving/address.h"
#include "tools/wyoming/session.h"

namespace hearth::wyoming {
namespace {

// Each holds a thread and a connection to the daemon.
constexpr int kMaxConnections = 32;

struct Endpoint {
  sockaddr_storage address{};
  socklen_t size = sizeof address;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }

  // The host and the port, as numbers.
  std::pair<std::string, std::string> Names() {
    std::array<char, NI_MAXHOST> host{}, port{};
    getnameinfo(get(), size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
    // Without the interface of a link-local address.
    const std::string name = host.data();
    return {name.substr(0, name.find('%')), port.data()};
  }
};

Result<UniqueFd> Listen(const std::string& address) {
  const addrinfo wanted{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(serving::HostOf(address).c_str(),
                                    &address[address.rfind(':') + 1], &wanted, &found))
    return Fail(ErrorCode::kIo, "cannot listen on {}: {}", address, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> frees(found, freeaddrinfo);
  UniqueFd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  // Connections inherit TCP_NODELAY.
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0)
    return ErrnoFailure("listen on", address);
  return listener;
}

[[noreturn]] void AcceptAll(int listener, const std::vector<serving::Subnet>& allowed,
                            const Settings& settings) {
  for (std::atomic<int> connections = 0;;) {
    Endpoint peer;
    UniqueFd connection(accept4(listener, peer.get(), &peer.size, SOCK_CLOEXEC));
    if (!connection) {
      // Such as a lack of descriptors, which passes.
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      continue;
    }
    const std::string host = peer.Names().first;
    const serving::Caller caller{
        connection.get(), host,
        std::ranges::any_of(allowed, [&](const auto& subnet) { return subnet.Contains(host); })};
    if (!caller.is_invited && !serving::IsLoopback(host)) {
      Refuse(connection.get(), "permission-denied",
             host + " is not among the addresses of --allow");
    } else if (connections >= kMaxConnections) {
      Refuse(connection.get(), "busy",
             fmt::format("the limit of {} connections is reached", kMaxConnections));
    } else {
      ++connections;
      std::thread([&, caller, connection = std::move(connection)] {
        Serve(caller, settings);
        --connections;
      }).detach();
    }
  }
}

// So that a mistyped name shows now, and not as an empty list in Home Assistant. A daemon that is
// not running yet is no error.
Status CheckModels(const Settings& settings) {
  if (settings.models.empty()) return {};
  auto daemon = client::Client::Connect(settings.daemon_socket);
  for (size_t at = 0; daemon && at < settings.models.size(); ++at) {
    const auto model = daemon->ShowModel(settings.models[at]);
    HEARTH_REQUIRE(model || model.error().code != HEARTH_ERROR_NOT_FOUND, "{}",
                   model.error().message);
    HEARTH_REQUIRE(!model || (*model)->transcribes || (*model)->sample_rate > 0,
                   "{} neither transcribes nor speaks", settings.models[at]);
  }
  return {};
}

Result<int> Main(int argc, char** argv) {
  const auto priorities = Priorities();
  std::string address = "127.0.0.1:10300", priority = "interactive";
  std::vector<std::string> subnets;
  std::vector<serving::Subnet> allowed;
  Settings settings;
  CLI::App app(
      "Serves transcription and speech to Home Assistant, through the daemon. Without --allow it "
      "serves only its own user and root, unless the daemon trusts it to say who calls.",
      "hearth wyoming");
  app.add_option("--listen", address,
                 "Any address but loopback needs --allow. Port 0 takes a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--allow", subnets, "Serve whoever calls from there; may be repeated")
      ->type_name("ADDRESS[/BITS]")
      ->allow_extra_args(false);
  app.add_option("--model", settings.models,
                 "Offer only these, the first by default; may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.add_option("--priority", priority)->check(CLI::IsMember(priorities))->capture_default_str();
  app.add_option("--socket", settings.daemon_socket, "The daemon's socket");
  app.callback([&] {
    if (!serving::PortOf(address)) throw CLI::ValidationError("--listen", "expected HOST:PORT");
    for (const std::string& text : subnets) {
      const std::optional<serving::Subnet> subnet = serving::Subnet::Parse(text);
      if (!subnet) throw CLI::ValidationError("--allow", text + " is not ADDRESS or ADDRESS/BITS");
      allowed.push_back(*subnet);
    }
  });
  app.footer(
      "Examples:\n  hearth wyoming --listen 127.0.0.1:10300\n  hearth wyoming --listen "
      "0.0.0.0:10300 --allow 192.168.1.20");
  if (const auto status = Parse(app, argc, argv)) return *status;

  settings.priority = priorities.at(priority);
  if (allowed.empty() && !serving::IsLoopback(serving::HostOf(address))) {
    return Fail(ErrorCode::kPermissionDenied,
                "{} is not loopback, and Wyoming has no passwords: name the callers' addresses "
                "with --allow",
                serving::HostOf(address));
  }
  HEARTH_TRY(CheckModels(settings));
  HEARTH_ASSIGN(const UniqueFd listener, Listen(address));
  Endpoint own;
  getsockname(listener.get(), own.get(), &own.size);
  // It keeps nothing, and the daemon cancels what was open.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { std::_Exit(0); });
  fmt::print(stderr, "hearth wyoming: listening on tcp://{}:{}\n",
             address.substr(0, address.rfind(':')), own.Names().second);
  AcceptAll(listener.get(), allowed, settings);
}

}  // namespace
}  // namespace hearth::wyoming

int main(int argc, char** argv) {
  return hearth::RunProgram("hearth wyoming", [&] { return hearth::wyoming::Main(argc, argv); });
}
