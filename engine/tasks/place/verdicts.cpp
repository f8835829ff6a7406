#include "engine/tasks/place/verdicts.h"

#include <algorithm>

#include "engine/base/log.h"

namespace hearth {
namespace {

// A verdict's file is the conditions on one line, and then one of these and the reason.
constexpr std::string_view kGpu = "\ngpu: ", kCpu = "\ncpu: ";

constexpr size_t kMostBytes = 4096;

// Nobody may be there to say that the driver has been mended.
constexpr std::chrono::days kFailuresLast(30);

void WriteOrWarn(const Path& file, const std::string& text) {
  if (const Status written = ReplaceFile(file, text); !written)
    Log(LogLevel::kWarning, "the GPU's trial is not kept: {}", written.error().message);
}

}  // namespace

std::optional<Verdict> ReadVerdict(const Path& file, const std::string& conditions) {
  const std::string kept = ReadFile(file, kMostBytes).value_or("");
  for (const std::string_view device : {kGpu, kCpu}) {
    if (!kept.starts_with(conditions + std::string(device))) continue;
    std::string why = kept.substr(conditions.size() + device.size());
    if (std::ranges::all_of(why, [](char byte) { return byte >= ' ' && byte <= '~'; }))
      return Verdict{device == kGpu, std::move(why)};
  }
  return std::nullopt;
}

void WriteVerdict(const Path& file, const std::string& conditions, const Verdict& verdict) {
  WriteOrWarn(file,
              fmt::format("{}{}{}", conditions, verdict.takes_gpu ? kGpu : kCpu, verdict.why));
}

// The file has a byte for each trial.
Result<TrialGuard> TrialGuard::Begin(const Path& file) {
  std::error_code missing;
  const auto written = std::filesystem::last_write_time(file, missing);
  const bool counts = !missing && decltype(written)::clock::now() - written < kFailuresLast;
  const std::string trials = counts ? ReadFile(file, kMostBytes).value_or("") : "";
  if (trials.size() >= 2) {
    return Fail(ErrorCode::kDevice,
                "two trials ended the process or lost the GPU; remove gpu/{} from the state folder "
                "to try again",
                file.filename().string());
  }
  WriteOrWarn(file, trials + '.');
  return TrialGuard(file);
}

TrialGuard::~TrialGuard() {
  std::error_code ignored;
  if (!file_.empty()) std::filesystem::remove(file_, ignored);
}

}  // namespace hearth
