#include "engine/tasks/place/verdicts.h"

#include <algorithm>

#include "engine/base/log.h"

namespace hearth {
namespace {

// A file is the conditions on one line, and then one of these. A reason follows the first two.
constexpr std::string_view kGpu = "gpu: ", kCpu = "cpu: ", kOnce = "begun", kTwice = "begun twice";

constexpr size_t kMostBytes = 4096;

}  // namespace

Result<VerdictFile> VerdictFile::Begin(const Path& folder, std::string_view package_hash,
                                       std::string conditions) {
  if (folder.empty()) return VerdictFile({}, "");
  const Path path = folder / package_hash;
  conditions += '\n';
  std::string kept = ReadFile(path, kMostBytes).value_or("");
  kept = kept.starts_with(conditions) ? kept.substr(conditions.size()) : "";
  if (!std::ranges::all_of(kept, [](char byte) { return byte >= ' ' && byte <= '~'; })) kept = "";
  if (kept == kTwice) {
    return Fail(ErrorCode::kDevice,
                "two trials on the GPU ended the process; remove {} to try again", path.string());
  }
  if (kept.starts_with(kGpu) || kept.starts_with(kCpu)) {
    VerdictFile settled({}, "");
    settled.verdict_ = {kept.starts_with(kGpu), kept.substr(kGpu.size())};
    return settled;
  }
  VerdictFile file(path, std::move(conditions));
  file.Write(kept == kOnce ? kTwice : kOnce);
  return file;
}

VerdictFile::~VerdictFile() {
  if (path_.empty()) return;
  std::error_code ignored;
  if (!verdict_) std::filesystem::remove(path_, ignored);
  if (verdict_) Write(std::string(verdict_->takes_gpu ? kGpu : kCpu) + verdict_->why);
}

void VerdictFile::Write(std::string_view line) const {
  const Status written = ReplaceFile(path_, conditions_ + std::string(line));
  if (!written) Log(LogLevel::kWarning, "the GPU's trial is not kept: {}", written.error().message);
}

}  // namespace hearth
