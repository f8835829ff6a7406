#include "tools/gateway/router.h"

#include <fmt/chrono.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "tools/gateway/routes.h"

namespace hearth::gateway {
namespace {

// A few photos, in base64.
constexpr size_t kMaxChatBytes = 32 << 20;
// An hour of MP3.
constexpr size_t kMaxUploadBytes = 64 << 20;
constexpr size_t kMaxPathBytes = 512;

constexpr std::string_view kHealthPath = "/health", kMetricsPath = "/metrics";

// Both protocols have the routes for models, and Anthropic's clients always say their version.
bool IsAnthropic(const HttpRequest& request) {
  return request.path.starts_with("/v1/messages") ||
         (request.path.starts_with("/v1/models") && request.headers.contains("anthropic-version"));
}

template <auto kForOpenAi, auto kForAnthropic>
void InEitherDialect(Exchange& exchange) {
  (IsAnthropic(exchange.request()) ? kForAnthropic : kForOpenAi)(exchange);
}

// It needs no key, so it says no more than whether the daemon answers.
void Health(Exchange& exchange) {
  if (!client::Client::Connect(exchange.access().daemon_socket))
    throw ApiError(503, "the daemon does not answer");
  exchange.Reply({{"status", "ok"}});
}

// Ollama's clients look here for a server.
void Greet(Exchange& exchange) {
  exchange.response().Send(200, "text/plain", "Hearth is running\n");
}

struct Route {
  std::string_view method;
  std::string_view path;
  void (*serve)(Exchange&);  // Null for the metrics.
  size_t most_body_bytes = kMaxJsonBytes;
};

constexpr Route kRoutes[] = {
    {"GET", "/", Greet},
    {"GET", kHealthPath, Health},
    {"GET", kMetricsPath, nullptr},
    {"GET", "/v1/models", InEitherDialect<openai::ListModels, anthropic::ListModels>},
    {"GET", kModelPath, InEitherDialect<openai::ShowModel, anthropic::ShowModel>},
    {"POST", "/v1/chat/completions", openai::ChatCompletions, kMaxChatBytes},
    {"POST", "/v1/completions", openai::Completions},
    {"POST", "/v1/responses", openai::Responses, kMaxChatBytes},
    {"POST", "/v1/responses/input_tokens", openai::CountInputTokens, kMaxChatBytes},
    {"POST", "/v1/embeddings", openai::Embeddings},
    {"POST", "/v1/rerank", Rerank},
    {"POST", "/v2/rerank", Rerank},
    {"POST", "/v1/audio/speech", openai::Speech},
    {"POST", "/v1/audio/transcriptions", openai::Transcriptions, kMaxUploadBytes},
    {"POST", "/v1/audio/translations", openai::Translations, kMaxUploadBytes},
    {"POST", "/v1/messages", anthropic::Messages, kMaxChatBytes},
    {"POST", "/v1/messages/count_tokens", anthropic::CountTokens, kMaxChatBytes},
    {"POST", "/api/chat", ollama::Chat, kMaxChatBytes},
    {"POST", "/api/generate", ollama::Generate, kMaxChatBytes},
    {"POST", "/api/embed", ollama::Embed},
    {"POST", "/api/embeddings", ollama::EmbedOne},
    {"POST", "/api/show", ollama::Show},
    {"GET", "/api/tags", ollama::Tags},
    {"GET", "/api/ps", ollama::Running},
    {"GET", "/api/version", ollama::Version}};

const Route* FindRoute(std::string_view path) {
  const Route* found =
      std::ranges::find(kRoutes, path.starts_with(kModelPath) ? kModelPath : path, &Route::path);
  return found != std::end(kRoutes) ? found : nullptr;
}

void SendError(Exchange& exchange, const ApiError& error) {
  const HttpRequest& request = exchange.request();
  // Audio has no place for an error.
  if (exchange.response().streamed_type().starts_with("audio/")) return exchange.response().Abort();
  const auto send = request.path.starts_with("/api/") ? ollama::SendError
                    : IsAnthropic(request)            ? anthropic::SendError
                                                      : openai::SendError;
  try {
    send(exchange, error);
  } catch (const ApiError&) {  // NOLINT(bugprone-empty-catch): the client has gone.
  }
}

}  // namespace

std::string Timestamp(std::time_t unix_seconds) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(unix_seconds));
}

HttpHandler::Verdict Router::Admit(const HttpRequest& request) {
  try {
    access_.CheckHostAndOrigin(request.Header("host"), request.Header("origin"));
    if (request.method == "OPTIONS") return {};
    if (request.path != kHealthPath)
      access_.CheckKey(request.Header("authorization"), request.Header("x-api-key"));
  } catch (const ApiError& error) {
    return {error.status, error.what()};
  }
  if (request.path.size() > kMaxPathBytes)
    return {414, fmt::format("the path is longer than the limit of {} bytes", kMaxPathBytes)};
  const Route* route = FindRoute(request.path);
  if (route == nullptr)
    return {404, fmt::format("there is no route {:.16} {}", request.method, request.path)};
  if (route->method != (request.method == "HEAD" ? "GET" : request.method))
    return {405, fmt::format("the method must be {}", route->method)};
  return {.most_body_bytes = route->method == "GET" ? 0 : route->most_body_bytes};
}

void Router::AllowOrigin(const HttpRequest& request, HttpResponse& response) const {
  const auto origin = std::ranges::find(access_.origins, request.Header("origin"));
  if (origin != access_.origins.end()) response.AddHeader("Access-Control-Allow-Origin", *origin);
}

void Router::Refuse(const HttpRequest& request, const Verdict& verdict, HttpResponse& response) {
  AllowOrigin(request, response);
  if (verdict.status == 405) response.AddHeader("Allow", FindRoute(request.path)->method);
  Exchange exchange(access_, request, response);
  SendError(exchange,
            {verdict.status, verdict.message, verdict.status == 401 ? "invalid_api_key" : ""});
  Record(exchange, verdict.status, 0);
}

void Router::Serve(const HttpRequest& request, HttpResponse& response) {
  AllowOrigin(request, response);
  if (request.method == "OPTIONS") {
    response.AddHeader("Access-Control-Allow-Headers", "*, Authorization");
    return response.Send(204, "", "");
  }
  const auto start = std::chrono::steady_clock::now();
  Exchange exchange(access_, request, response);
  std::optional<ApiError> failure;
  try {
    if (request.path == kMetricsPath) {
      response.Send(200, "text/plain; version=0.0.4",
                    metrics_.Text(*Unwrap(exchange.daemon().GetStatus())));
    } else {
      FindRoute(request.path)->serve(exchange);
    }
  } catch (const ApiError& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure.emplace(500, error.what());
  }
  if (failure) SendError(exchange, *failure);
  Record(exchange, failure ? failure->status : response.status(),
         std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
}

// Neither a path nor an error is logged, since both may hold a caller's text.
void Router::Record(const Exchange& exchange, int status, double seconds) {
  const Route* route = FindRoute(exchange.request().path);
  const std::string_view name = route != nullptr ? route->path : "other";
  const Usage& usage = exchange.usage;
  metrics_.Count(name, status, seconds, usage);
  if (!logs_requests_ || (status == 200 && (name == kHealthPath || name == kMetricsPath))) return;
  const std::string used =
      usage.model.empty()
          ? ""
          : fmt::format(" model={} prompt_tokens={} generated_tokens={}", Dump(usage.model),
                        usage.prompt_tokens, usage.generated_tokens);
  const std::string line =
      fmt::format("hearth gateway: {} {} {} {:.0f} ms{}\n", exchange.request().remote_address, name,
                  status, 1000 * seconds, used);
  // A log that nobody reads must not stop the gateway.
  pollfd log{STDERR_FILENO, POLLOUT};
  if (poll(&log, 1, 0) > 0) std::fputs(line.c_str(), stderr);
}

}  // namespace hearth::gateway
