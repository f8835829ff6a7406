#include "tools/pull/hub.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <thread>

#include "engine/base/json.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListBytes = 64 << 20;
// Those that bring no bytes. The pause before each doubles.
constexpr int kAttempts = 4;
constexpr std::chrono::milliseconds kFirstPause(200);
constexpr size_t kSha256Digits = 64;

std::string Variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

std::string Escaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped.get();
}

bool StaysInside(const Path& path) {
  return path.is_relative() && path.has_filename() &&
         path.native().find('\0') == std::string::npos &&
         std::ranges::none_of(path, [](const Path& part) { return part == "." || part == ".."; });
}

Result<HubFile> ReadEntry(const Json& entry) {
  const Json &path = Member(entry, "path"), &size = Member(entry, "size");
  const Json& id = Member(entry.contains("lfs") ? entry["lfs"] : entry, "oid");
  if (id.is_string() && id.get<std::string>().starts_with('*')) {
    return Fail(ErrorCode::kPermissionDenied,
                "the hub hides the files' checksums: a gated model needs HF_TOKEN");
  }
  if (path.is_string() && size.is_number_unsigned() && id.is_string() &&
      StaysInside(path.get<std::string>()) &&
      id.get<std::string>().find_first_not_of("0123456789abcdef") == std::string::npos) {
    return HubFile{path.get<std::string>(), size, id};
  }
  return Fail(ErrorCode::kBadFile, "the hub lists a file that cannot be stored: {:.200}",
              Dump(entry));
}

uint64_t SizeOf(const Path& path) { return fs::exists(path) ? fs::file_size(path) : 0; }

bool Matches(const HubFile& file, const Path& path) {
  const Result<MappedFile> mapped = MappedFile::Open(path);
  if (!mapped || mapped->bytes().size() != file.bytes) return false;
  const bool is_large = file.id.size() == kSha256Digits;
  const std::string git_header = is_large ? "" : fmt::format("blob {}{}", file.bytes, '\0');
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hasher(EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free);
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest;
  unsigned size = 0;
  EVP_DigestInit(hasher.get(), is_large ? EVP_sha256() : EVP_sha1());
  EVP_DigestUpdate(hasher.get(), git_header.data(), git_header.size());
  EVP_DigestUpdate(hasher.get(), mapped->bytes().data(), file.bytes);
  EVP_DigestFinal(hasher.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), "")) == file.id;
}

}  // namespace

Result<Hub> Hub::Open(const std::string& repository, const std::string& revision) {
  const Path name = repository;
  if (std::ranges::count(repository, '/') != 1 || !StaysInside(name) ||
      Escaped(name.parent_path()) + "/" + Escaped(name.filename()) != repository) {
    return Fail(ErrorCode::kInvalidArgument, "{} is not OWNER/MODEL", repository);
  }
  Hub hub;
  hub.endpoint_ = Variable("HF_ENDPOINT", "https://huggingface.co");
  hub.endpoint_.erase(hub.endpoint_.find_last_not_of('/') + 1);
  hub.token_ = Variable("HF_TOKEN", "");
  hub.token_.erase(hub.token_.find_last_not_of(" \r\n") + 1);
  if (hub.token_.find_first_of("\r\n") != std::string::npos) {
    return Fail(ErrorCode::kInvalidArgument, "HF_TOKEN has several lines");
  }
  hub.repository_ = repository;
  hub.revision_ = Escaped(revision);
  return hub;
}

Result<std::string> Hub::Get(const std::string& url, uint64_t from, const Sink& sink) const {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  const curl_write_callback take = [](char* bytes, size_t, size_t count, void* to) {
    return (*static_cast<const Sink*>(to))({bytes, count}) ? count : 0;
  };
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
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
  const std::string authorities = Variable("CURL_CA_BUNDLE", Variable("SSL_CERT_FILE", ""));
  if (!authorities.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities.c_str());
  // libcurl does not send it on to another host.
  if (!token_.empty() && url.starts_with(endpoint_ + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  const CURLcode code = curl_easy_perform(curl);
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status == 401 || status == 403 || status == 404) {
    return Fail(ErrorCode::kNotFound,
                "{} answers {} for {}: check the name and the revision; a private or gated model "
                "needs HF_TOKEN",
                endpoint_, status, repository_);
  }
  if (code != CURLE_OK) {
    return Fail(code == CURLE_RANGE_ERROR ? ErrorCode::kUnsupported : ErrorCode::kIo,
                "cannot get {}: {}", url,
                code == CURLE_HTTP_RETURNED_ERROR ? fmt::format("status {}", status)
                                                  : curl_easy_strerror(code));
  }
  curl_header* link = nullptr;
  if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &link) != CURLHE_OK) return "";
  const std::string_view text = link->value;
  const size_t end = text.find(">; rel=\"next\""), start = text.rfind('<', end);
  if (end == std::string_view::npos || start == std::string_view::npos) return "";
  return std::string(text.substr(start + 1, end - start - 1));
}

Result<std::vector<HubFile>> Hub::List() const {
  std::vector<HubFile> files;
  size_t total = 0;
  for (std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", endpoint_,
                                     repository_, revision_);
       !url.empty();) {
    std::string page;
    Result<std::string> next = Get(url, 0, [&](std::string_view bytes) {
      page += bytes;
      return (total += bytes.size()) <= kMaxListBytes;
    });
    if (total > kMaxListBytes) {
      return Fail(ErrorCode::kResourceExhausted,
                  "the hub's list of files is larger than the limit of {} bytes", kMaxListBytes);
    }
    HEARTH_ASSIGN(url, std::move(next));
    HEARTH_ASSIGN(const Json entries, ParseJson(page, "the hub's list of files"));
    for (const Json& entry : entries) {
      if (Member(entry, "type") != "file") continue;
      HEARTH_ASSIGN(files.emplace_back(), ReadEntry(entry));
    }
  }
  return files;
}

Status Hub::Continue(const HubFile& file, const Path& partial,
                     const std::function<void(uint64_t)>& progress) const {
  std::ofstream out(partial, std::ios::binary | std::ios::app);
  if (!out) return ErrnoFailure("write", partial);
  uint64_t done = fs::file_size(partial);
  if (done >= file.bytes) return {};
  std::string url = fmt::format("{}/{}/resolve/{}", endpoint_, repository_, revision_);
  for (const Path& part : file.path) url.append("/").append(Escaped(part));
  const Result<std::string> got = Get(url, done, [&](std::string_view bytes) {
    done += bytes.size();
    if (done > file.bytes) return false;
    progress(done);
    return out.write(bytes.data(), std::ssize(bytes)).flush().good();
  });
  if (!out) return ErrnoFailure("write", partial);
  if (done > file.bytes) {
    return Fail(ErrorCode::kUnsupported, "{} is longer than the hub lists it", file.path.string());
  }
  return got.map([](const std::string&) {});
}

Status Hub::Download(const HubFile& file, const Path& target,
                     const std::function<void(uint64_t)>& progress) const {
  if (Matches(file, target)) return {};
  fs::create_directories(target.parent_path());
  const Path partial = fmt::format("{}.{:.16}.partial", target.string(), file.id);
  Status got;
  for (int failures = 0; failures < kAttempts;) {
    if (failures > 0) std::this_thread::sleep_for(kFirstPause * (1 << (failures - 1)));
    const uint64_t had = SizeOf(partial);
    got = Continue(file, partial, progress);
    if (got && Matches(file, partial)) {
      fs::rename(partial, target);
      return {};
    }
    const bool was_cut = !got && got.error().code == ErrorCode::kIo;
    if (!was_cut || SizeOf(partial) == had) ++failures;
    if (was_cut) continue;
    if (!got && got.error().code != ErrorCode::kUnsupported) break;
    // It is spoiled, or the server cannot go on from the middle.
    fs::remove(partial);
    if (got)
      got = Fail(ErrorCode::kBadFile, "{} does not match the hub's checksum", file.path.string());
  }
  return got;
}

}  // namespace hearth
