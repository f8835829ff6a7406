// One commit of a model's repository on Hugging Face, or at HF_ENDPOINT.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tools/pull/http.h"

namespace hearth {

struct HubFile {
  Path path;  // Relative, and checked not to lead out of the repository.
  uint64_t bytes;
  std::string id;  // In hexadecimal: the SHA-256 of a large file, or else git's hash.
};

class Hub {
 public:
  // `repository` is OWNER/MODEL. Resolves `revision` to a commit, so that a push during the
  // download changes nothing.
  static Result<Hub> Open(const std::string& repository, const std::string& revision);

  const std::string& repository() const { return repository_; }
  // The base_model in the model card if it names exactly one, or else empty. Not validated.
  const std::string& base_model() const { return base_model_; }
  // Whether the hub says that this model was fine-tuned or merged from `other`.
  bool IsTrainedFrom(const std::string& other) const;

  Result<std::vector<HubFile>> List() const;

  // Resumes any partial download. `target` appears only once it is complete and verified.
  Status Download(const HubFile& file, const Path& target,
                  const std::function<void(uint64_t bytes)>& progress) const;

 private:
  struct Page {
    std::string text, next_url;
  };

  Status Resolve();
  HttpOutcome Get(const std::string& url, uint64_t from, const HubClient::Sink& sink) const;
  Result<Page> GetPage(const std::string& url, size_t most_bytes) const;
  HttpOutcome Continue(const HubFile& file, const Path& partial,
                       const std::function<void(uint64_t)>& progress) const;

  HubClient client_;
  std::string repository_, revision_, base_model_;
  std::vector<std::string> tags_;
};

}  // namespace hearth
