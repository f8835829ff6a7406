#include "tools/pull/hub.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "engine/base/json.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxListBytes = 64 << 20;
constexpr size_t kSha256Digits = 64;

bool IsHash(const Json& id) {
  return id.is_string() &&
         id.get<std::string>().find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool StaysInside(const Path& path) {
  return path.is_relative() && path.has_filename() &&
         path.native().find('\0') == std::string::npos &&
         std::ranges::none_of(path, [](const Path& part) { return part == "." || part == ".."; });
}

Result<HubFile> ReadEntry(const Json& entry) {
  const Json &path = Field(entry, "path"), &size = Field(entry, "size");
  const Json& id = Field(entry.contains("lfs") ? entry["lfs"] : entry, "oid");
  if (id.is_string() && id.get<std::string>().starts_with('*')) {
    return Fail(
        ErrorCode::kPermissionDenied,
        "the hub hides the files' checksums: a gated model needs HF_TOKEN or `hf auth login`");
  }
  if (path.is_string() && size.is_number_unsigned() && IsHash(id) &&
      StaysInside(path.get<std::string>())) {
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
  HEARTH_ASSIGN(hub.client_, HubClient::FromEnvironment());
  hub.repository_ = repository;
  hub.revision_ = Escaped(revision);
  HEARTH_TRY(hub.Resolve());
  return hub;
}

Status Hub::Resolve() {
  const Result<Page> page = GetPage(
      fmt::format("{}/api/models/{}/revision/{}", client_.endpoint(), repository_, revision_),
      kMaxListBytes);
  // A mirror may serve only lists and files. If the revision does not exist, its list says so.
  if (!page) return page.error().code == ErrorCode::kNotFound ? Status() : Failure(page.error());
  HEARTH_ASSIGN(const Json model, ParseJson(page->text, "the hub's description of the model"));
  const Json& commit = Field(model, "sha");
  if (!IsHash(commit) || commit.get<std::string>().empty())
    return Fail(ErrorCode::kBadFile, "the hub names no commit of {}", repository_);
  revision_ = commit;
  // Iterating a string visits just that string.
  const Json& bases = Field(Field(model, "cardData"), "base_model");
  if (bases.size() == 1 && bases.front().is_string()) base_model_ = bases.front();
  for (const Json& tag : Field(model, "tags")) {
    if (tag.is_string()) tags_.push_back(tag);
  }
  return {};
}

bool Hub::IsTrainedFrom(const std::string& other) const {
  return std::ranges::any_of(std::array{"adapter", "finetune", "merge"}, [&](const char* relation) {
    return std::ranges::count(tags_, fmt::format("base_model:{}:{}", relation, other)) != 0;
  });
}

HttpOutcome Hub::Get(const std::string& url, uint64_t from, const HubClient::Sink& sink) const {
  HttpOutcome outcome = client_.Get(url, from, sink);
  if (outcome.status || outcome.status.error().code != ErrorCode::kNotFound) return outcome;
  return {Fail(ErrorCode::kNotFound,
               "{} answers {} for {}: check the name and the revision; a private or gated model "
               "needs HF_TOKEN or `hf auth login`",
               client_.endpoint(), outcome.status.error().message, repository_)};
}

Result<Hub::Page> Hub::GetPage(const std::string& url, size_t most_bytes) const {
  for (Retries retries;;) {
    std::string text;
    const HttpOutcome got =
        Get(url, 0, [&](std::string_view bytes) { return (text += bytes).size() <= most_bytes; });
    if (got.status) return Page{std::move(text), got.next_page};
    if (text.size() > most_bytes) {
      return Fail(ErrorCode::kResourceExhausted,
                  "the hub's list of files is larger than the limit of {} bytes", kMaxListBytes);
    }
    if (got.status.error().code != ErrorCode::kIo) return Failure(got.status.error());
    HEARTH_TRY(retries.WaitAfter(got));
  }
}

Result<std::vector<HubFile>> Hub::List() const {
  std::vector<HubFile> files;
  size_t room = kMaxListBytes;
  for (std::string url = fmt::format("{}/api/models/{}/tree/{}?recursive=true", client_.endpoint(),
                                     repository_, revision_);
       !url.empty();) {
    HEARTH_ASSIGN(const Page page, GetPage(url, room));
    room -= page.text.size();
    url = page.next_url;
    HEARTH_ASSIGN(const Json entries, ParseJson(page.text, "the hub's list of files"));
    for (const Json& entry : entries) {
      if (Field(entry, "type") != "file") continue;
      HEARTH_ASSIGN(files.emplace_back(), ReadEntry(entry));
    }
  }
  return files;
}

HttpOutcome Hub::Continue(const HubFile& file, const Path& partial,
                          const std::function<void(uint64_t)>& progress) const {
  std::ofstream out(partial, std::ios::binary | std::ios::app);
  if (!out) return {ErrnoFailure("write", partial)};
  uint64_t done = fs::file_size(partial);
  if (done >= file.bytes) return {};
  std::string url = fmt::format("{}/{}/resolve/{}", client_.endpoint(), repository_, revision_);
  for (const Path& part : file.path) url.append("/").append(Escaped(part));
  HttpOutcome got = Get(url, done, [&](std::string_view bytes) {
    done += bytes.size();
    if (done > file.bytes) return false;
    progress(done);
    return out.write(bytes.data(), std::ssize(bytes)).flush().good();
  });
  if (!out) return {ErrnoFailure("write", partial)};
  if (done > file.bytes) {
    return {
        Fail(ErrorCode::kUnsupported, "{} is longer than the hub lists it", file.path.string())};
  }
  return got;
}

Status Hub::Download(const HubFile& file, const Path& target,
                     const std::function<void(uint64_t)>& progress) const {
  if (Matches(file, target)) return {};
  fs::create_directories(target.parent_path());
  const Path partial = fmt::format("{}.{:.16}.partial", target.string(), file.id);
  for (Retries retries;;) {
    const uint64_t had = SizeOf(partial);
    HttpOutcome got = Continue(file, partial, progress);
    if (got.status && Matches(file, partial)) {
      fs::rename(partial, target);
      return {};
    }
    if (got.status) {
      got.status =
          Fail(ErrorCode::kBadFile, "{} does not match the hub's checksum", file.path.string());
    }
    const ErrorCode code = got.status.error().code;
    if (code == ErrorCode::kBadFile || code == ErrorCode::kUnsupported) {
      // It is spoiled, or the server cannot go on from the middle.
      fs::remove(partial);
    } else if (code != ErrorCode::kIo) {
      return got.status;
    }
    // An attempt that brought bytes does not count.
    if (SizeOf(partial) <= had) HEARTH_TRY(retries.WaitAfter(got));
  }
}

}  // namespace hearth
