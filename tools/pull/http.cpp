#include "tools/pull/http.h"

#include <curl/curl.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <thread>

#include "engine/base/file.h"

namespace hearth {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// The pause before each doubles. A busy hub gets about as long as its own client gives it.
constexpr int kAttempts = 4, kAttemptsIfBusy = 6;
constexpr milliseconds kFirstPause(200), kFirstPauseIfBusy(750);
// Twice the hub's window for rate limits.
constexpr seconds kLongestWait(600);

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

bool IsOn(const char* name) {
  const std::string value = Variable(name);
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"},
                             [&](const char* on) { return strcasecmp(value.c_str(), on) == 0; });
}

// Where `hf auth login` puts the token.
Path TokenFile() {
  const std::string home =
      Variable("HF_HOME", Variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string path = Variable("HF_TOKEN_PATH", home + "/token");
  return path.starts_with("~/") ? Variable("HOME") + path.substr(1) : path;
}

Result<std::string> FindToken() {
  if (IsOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = Variable("HF_TOKEN", Variable("HUGGING_FACE_HUB_TOKEN"));
  constexpr const char* kSpace = " \t\r\n";
  if (token.find_first_not_of(kSpace) == std::string::npos) {
    const Result<std::string> stored = ReadTextFile(TokenFile());
    if (!stored && stored.error().code != ErrorCode::kNotFound) return Failure(stored.error());
    token = stored.value_or("");
  }
  token.erase(token.find_last_not_of(kSpace) + 1);
  token.erase(0, token.find_first_not_of(kSpace));
  if (token.find_first_of("\r\n") != std::string::npos) {
    return Fail(ErrorCode::kInvalidArgument, "the token, of HF_TOKEN or {}, has several lines",
                TokenFile().string());
  }
  return token;
}

std::string_view Header(CURL* curl, const char* name) {
  curl_header* header = nullptr;
  return curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                 : "";
}

std::string NextPage(std::string_view link) {
  const size_t end = link.find(">; rel=\"next\""), start = link.rfind('<', end);
  if (end == std::string_view::npos || start == std::string_view::npos) return "";
  return std::string(link.substr(start + 1, end - start - 1));
}

// RateLimit is like `"api";r=0;t=55`: no request remains for 55 whole seconds.
std::optional<seconds> AskedWait(CURL* curl, long status) {
  std::string limit(Header(curl, "RateLimit"));
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  if (const size_t at = limit.find(kSpent); status == 429 && at != std::string::npos) {
    uint32_t reset = 0;
    if (std::from_chars(limit.data() + at + kSpent.size(), limit.data() + limit.size(), reset).ec ==
        std::errc()) {
      return seconds(reset) + seconds(1);
    }
  }
  if (Header(curl, "Retry-After").empty()) return std::nullopt;
  curl_off_t wait = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &wait);
  return seconds(std::max<curl_off_t>(wait, 0));
}

Failure Explain(CURLcode code, long status, const std::string& url) {
  if (status == 401 || status == 403 || status == 404)
    return Fail(ErrorCode::kNotFound, "{}", status);
  if (code == CURLE_UNSUPPORTED_PROTOCOL) {
    return Fail(ErrorCode::kPermissionDenied,
                "cannot get {}: it leads to an address that is not https", url);
  }
  return Fail(code == CURLE_RANGE_ERROR ? ErrorCode::kUnsupported : ErrorCode::kIo,
              "cannot get {}: {}", url,
              code == CURLE_HTTP_RETURNED_ERROR ? fmt::format("status {}", status)
                                                : curl_easy_strerror(code));
}

}  // namespace

std::string Escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped.get();
}

Result<HubClient> HubClient::FromEnvironment() {
  if (const char* name =
          Variable("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
      IsOn(name)) {
    return Fail(ErrorCode::kPermissionDenied,
                "{} forbids using the network; unset it, or give hearth-convert a folder that is "
                "downloaded",
                name);
  }
  HubClient client;
  client.endpoint_ = Variable("HF_ENDPOINT", "https://huggingface.co");
  client.endpoint_.erase(client.endpoint_.find_last_not_of('/') + 1);
  HEARTH_ASSIGN(client.token_, FindToken());
  return client;
}

HttpOutcome HubClient::Get(const std::string& url, uint64_t from, const Sink& sink) const {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  const curl_write_callback take = [](char* bytes, size_t, size_t count, void* to) {
    return (*static_cast<const Sink*>(to))({bytes, count}) ? count : 0;
  };
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  // This holds for redirects and further pages too.
  const bool is_secure = strncasecmp(endpoint_.c_str(), "https:", 6) == 0;
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, is_secure ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth-pull");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 30L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, 300L);
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(from));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sink);
  // The curl command and the hub's own client read these, but libcurl does not.
  const std::string authorities = Variable("CURL_CA_BUNDLE", Variable("SSL_CERT_FILE"));
  if (!authorities.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities.c_str());
  // libcurl does not forward the token when it is redirected to another host.
  if (!token_.empty() && url.starts_with(endpoint_ + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  const CURLcode code = curl_easy_perform(curl);
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (code == CURLE_OK) return {.next_page = NextPage(Header(curl, "Link"))};
  HttpOutcome outcome{Explain(code, status, url), status == 408 || status == 429 || status >= 500};
  if (outcome.is_busy) outcome.retry_after = AskedWait(curl, status);
  return outcome;
}

Status Retries::WaitAfter(const HttpOutcome& failed) {
  if (++failures_ >= (failed.is_busy ? kAttemptsIfBusy : kAttempts)) return failed.status;
  const Error& error = failed.status.error();
  if (failed.retry_after > kLongestWait) {
    return Fail(error.code, "{}, and the hub asks to wait for {} seconds", error.message,
                failed.retry_after->count());
  }
  const milliseconds pause =
      failed.retry_after
          ? std::max<milliseconds>(*failed.retry_after, kFirstPause)
          : (failed.is_busy ? kFirstPauseIfBusy : kFirstPause) * (1 << (failures_ - 1));
  if (failed.is_busy) {
    fmt::print(stderr, "the hub is busy; trying again in {:.1f} seconds\n",
               std::chrono::duration<double>(pause).count());
  }
  std::this_thread::sleep_for(pause);
  return {};
}

}  // namespace hearth
