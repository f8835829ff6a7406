// Bounds the time and the memory that compiling one request's constraints may take.
#pragma once

#include <cstddef>

#include "engine/base/result.h"

namespace hearth {

class Effort {
 public:
  // A step stands for about 50 nanoseconds and at most 16 bytes.
  static constexpr size_t kMaxSteps = 1 << 22;

  // False once the limit has been passed. The caller then returns any value, which Check discards.
  bool Spend(size_t steps) { return (spent_ += steps) <= kMaxSteps; }
  void Exhaust() { spent_ = kMaxSteps + 1; }
  size_t spent() const { return spent_; }
  bool is_exhausted() const { return spent_ > kMaxSteps; }

  Status Check() const {
    if (!is_exhausted()) return {};
    return Fail(ErrorCode::kInvalidArgument,
                "the constraint is too complex: its patterns and combinations pass the limit of {} "
                "steps",
                kMaxSteps);
  }

 private:
  size_t spent_ = 0;
};

}  // namespace hearth
