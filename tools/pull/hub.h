// A model's repository on Hugging Face, or at HF_ENDPOINT, with HF_TOKEN if that is set.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/file.h"

namespace hearth {

struct HubFile {
  Path path;  // Relative, and within the repository.
  uint64_t bytes;
  std::string id;  // In hexadecimal: the SHA-256 of a large file, or else git's hash.
};

class Hub {
 public:
  // `repository` is OWNER/MODEL.
  static Result<Hub> Open(const std::string& repository, const std::string& revision);

  Result<std::vector<HubFile>> List() const;

  // Goes on with what an earlier call left. `target` appears only whole and verified.
  Status Download(const HubFile& file, const Path& target,
                  const std::function<void(uint64_t bytes)>& progress) const;

 private:
  // False stops the transfer.
  using Sink = std::function<bool(std::string_view)>;

  // Gives the address of the next page, if there is one.
  Result<std::string> Get(const std::string& url, uint64_t from, const Sink& sink) const;
  Status Continue(const HubFile& file, const Path& partial,
                  const std::function<void(uint64_t)>& progress) const;

  std::string endpoint_, token_, repository_, revision_;
};

}  // namespace hearth
