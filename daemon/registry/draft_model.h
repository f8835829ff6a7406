// Decides whether one model can be another's draft model.
#pragma once

#include <memory>

#include "daemon/registry/model_cache.h"

namespace hearth {

struct DraftModel {
  // Fails, with the cause, if `draft` cannot guess for `target` or could never make it faster.
  static Result<DraftModel> For(const ServedModel& target,
                                std::shared_ptr<const ServedModel> draft);

  std::shared_ptr<const ServedModel> served;  // Null for no draft model.
  float cost = 0;                             // The time of its step, as a share of the target's.
};

}  // namespace hearth
