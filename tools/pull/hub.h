// One commit of a model's repository on Hugging Face, or at HF_ENDPOINT.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tools/pull/http.h"

namespace hearth {

struct HubFile {
  Path path;  // Relative, and within the repository.
  uint64_t bytes;
  std::string id;  // In hexadecimal: the SHA-256 of a large file, or else git's hash.
};

class Hub {
 public:
  // `repository` is OWNER/MODEL. Resolves `revision` to its commit, so that a push changes nothing.
  static Result<Hub> Open(const std::string& repository, const std::string& revision);

  const std::string& repository() const { return repository_; }
  // The one base_model of the model's card, or empty. Not checked.
  const std::string& base_model() const { return base_model_; }
  // Whether the hub says that this model was trained on from `other`, or merged from it.
  bool IsTrainedFrom(const std::string& other) const;

  Result<std::vector<HubFile>> List() const;

  // Goes on with what an earlier call left. `target` appears only whole and verified.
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
