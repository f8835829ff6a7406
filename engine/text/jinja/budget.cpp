#include "engine/text/jinja/budget.h"

namespace hearth::jinja {
namespace {

Status CheckLimit(uint64_t amount, uint64_t limit, std::string_view unit) {
  if (amount <= limit) return {};
  return Fail(ErrorCode::kResourceExhausted, "rendering passes the limit of {} {}", limit, unit);
}

}  // namespace

Status CheckItemCount(size_t count) { return CheckLimit(count, kMaxItems, "items in a list"); }
Status CheckStringSize(size_t bytes) { return CheckLimit(bytes, kMaxTextBytes, "bytes in a text"); }
Status CheckWeight(size_t weight) {
  return CheckLimit(weight, kMaxValueWeight, "bytes in a value");
}

Status CheckValue(const Value& value) {
  if (value.string()) return CheckStringSize(value.string()->size());
  if (value.depth() == 0) return {};
  if (value.list()) HEARTH_TRY(CheckItemCount(value.list()->size()));
  HEARTH_TRY(CheckLimit(value.depth(), kMaxNesting, "levels of nesting in a value"));
  return CheckWeight(value.weight());
}

Status Budget::Spend(size_t bytes) {
  HEARTH_TRY(CheckLimit(++steps_, kMaxSteps, "steps"));
  return CheckLimit(bytes_ += bytes, kMaxWorkBytes, "bytes of work");
}

}  // namespace hearth::jinja
