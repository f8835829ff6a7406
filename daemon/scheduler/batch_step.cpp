#include "daemon/scheduler/batch_step.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "engine/package/package.h"

namespace hearth {
namespace {

// A bounded step, which other jobs may be waiting for, prefills for about this long.
constexpr double kStepSeconds = 0.2;

// A step with fewer rows than this is hardly any faster.
constexpr int kFewestPromptRows = 8;

}  // namespace

BatchStep::BatchStep(Runner& runner, JobSpan batch, std::span<const Flow> flows, bool bounded)
    : runner_(runner),
      prompt_rows_(bounded ? std::max(kFewestPromptRows, runner.prompt_rows) : INT_MAX) {
  for (Job* job : batch) {
    jobs_.push_back(ModelJob::Of(*job).generating());
    sizes_before_.push_back(jobs_.back()->pages().size());
  }
  // Within a flow, steps alternate between the oldest prompt and the shortest, so that neither
  // waits long.
  runner.favours_short = !runner.favours_short;
  std::vector<GenerationJob*> in_order = jobs_;
  std::ranges::stable_sort(in_order, {}, [&](const GenerationJob* job) {
    const int pending = job->generation().next_cache_size() - job->pages().size();
    return std::pair(std::ranges::find(flows, job->flow()), runner.favours_short ? pending : 0);
  });
  for (const GenerationJob* job : in_order) generations_.push_back(&job->generation());
  prefills_ = std::ranges::any_of(generations_, &Generation::prefilling);
}

std::vector<int> BatchStep::Finish(double seconds) {
  const Clock::time_point now = Clock::now();
  std::vector<int> rows;
  for (GenerationJob* job : jobs_) {
    // A step may leave a sequence to be computed again.
    rows.push_back(std::max(0, job->pages().size() - sizes_before_[rows.size()]));
    // The decoder checks only the base's package.
    const Model& model = *job->model();
    const Status intact = model.adapter() != nullptr ? model.package().CheckIntact() : Status();
    intact ? job->Stream(now) : job->Fail(intact.error());
  }
  if (const int total = std::reduce(rows.begin(), rows.end());
      prefills_ && total >= kFewestPromptRows) {
    runner_.prompt_rows = static_cast<int>(total * std::min(kStepSeconds / seconds, 2.0));
  }
  return rows;
}

}  // namespace hearth
