// The resource limits of one rendering. A template is a program from a model's publisher, run on
// text from any app, so a rendering cannot be trusted to end soon.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/base/result.h"
#include "engine/text/jinja/value.h"
#include "engine/text/limits.h"

namespace hearth::jinja {

// The largest published templates have some tens of kilobytes.
inline constexpr size_t kMaxTemplateBytes = size_t{1} << 20;

// Brackets and blocks in the source, and lists and mappings in a value. Both are walked
// recursively.
inline constexpr int kMaxNesting = 64;

// map('map', 'map', ...) recurses once for each argument.
inline constexpr size_t kMaxArguments = 64;

// Expressions, blocks and macro calls in progress, which is what fills the stack.
inline constexpr int kMaxRecursion = 400;

// A message takes about a hundred steps; a few templates look at every pair of messages.
inline constexpr uint64_t kMaxSteps = 10'000'000;

// A step may copy or scan a long text, so bytes are counted too.
inline constexpr uint64_t kMaxWorkBytes = uint64_t{512} << 20;

inline constexpr size_t kMaxValueWeight = 4 * kMaxTextBytes;

// The limit of Jinja's sandbox on range(), here applied to every list.
inline constexpr size_t kMaxItems = 100'000;

Status CheckItemCount(size_t count);
Status CheckStringSize(size_t bytes);
Status CheckWeight(size_t weight);

// Fails if `value` exceeds the limit on length, on Value::weight or on depth.
Status CheckValue(const Value& value);

class Budget {
 public:
  // Charges one step, which touches `bytes`.
  Status Spend(size_t bytes = 0);

 private:
  uint64_t steps_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace hearth::jinja
