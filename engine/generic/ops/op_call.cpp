#include "engine/generic/ops/op_call.h"

#include <algorithm>
#include <array>

#include "engine/base/thread_pool.h"

namespace hearth {
namespace {

// A few microseconds of work, against the fraction of one that handing it over costs.
constexpr int64_t kTaskElements = 16384;
// A few milliseconds of work.
constexpr int64_t kLongestTaskElements = 1 << 23;
// In one loop of the pool.
constexpr int64_t kMaxTasks = 4096;

}  // namespace

const Tensor& OpCall::in(size_t index) const {
  static const Tensor kAbsent;
  return index < inputs_.size() ? inputs_[index] : kAbsent;
}

std::vector<int64_t> OpCall::IntsOf(std::string_view attribute, size_t input) const {
  if (has(input)) return in(input).Ints();
  const auto ints = node_.Ints(attribute);
  return {ints.begin(), ints.end()};
}

Result<ElementType> OpCall::Type(std::string_view attribute, ElementType fallback) const {
  const auto named = static_cast<ElementType>(node_.Int(attribute, 0));
  const ElementType type = named == ElementType::kUndefined ? fallback : named;
  if (BitsOf(type) > 0) return type;
  return Fail(ErrorCode::kUnsupported, "the type {} is not implemented", Name(type));
}

Result<Tensor> OpCall::New(ElementType type, Shape shape) const {
  if (context_.arena != nullptr && shape.size() <= kMaxRank) {
    if (std::optional<Tensor> planned = context_.arena->Take(type, shape))
      return *std::move(planned);
  }
  if (!dry_) return context_.memory.Allocate(type, std::move(shape));
  HEARTH_TRY(CheckShape(shape));
  return Tensor::ShapeOnly(type, std::move(shape));
}

Tensor OpCall::SpareInput(ElementType type, const Shape& shape) const {
  for (const Tensor& input : inputs_) {
    if (input.is_spare() && input.type() == type && input.shape() == shape &&
        input.shape_only() == dry_) {
      return input;
    }
  }
  return {};
}

Status OpCall::Give(Result<Tensor> tensor, size_t output) {
  if (!tensor) return Failure(std::move(tensor.error()));
  if (output < outputs_.size()) outputs_[output] = std::move(*tensor);
  return {};
}

void OpCall::ForRanges(int64_t count, int64_t cost,
                       FunctionRef<void(int64_t, int64_t)> body) const {
  if (count == 0) return;
  cost = std::max<int64_t>(cost, 1);
  const int64_t items = std::clamp(CeilDiv(count, kMaxTasks), CeilDiv(kTaskElements, cost),
                                   CeilDiv(kLongestTaskElements, cost));
  ForTasks(CeilDiv(count, items), [&](int64_t task, int /*thread*/) {
    body(task * items, std::min(count, (task + 1) * items));
  });
}

void OpCall::ForTasks(int64_t count, FunctionRef<void(int64_t, int)> body) const {
  const auto is_over = [slice = context_.slice] { return slice != nullptr && slice->over(); };
  std::array<bool, kMaxTasks> is_left;
  for (int64_t first = 0; first < count; first += kMaxTasks) {
    const std::span left = std::span(is_left).first(std::min(kMaxTasks, count - first));
    std::ranges::fill(left, true);
    for (;;) {
      threads().For(static_cast<int>(left.size()), [&](int task, int thread) {
        if (!left[task] || is_over()) return;
        body(first + task, thread);
        left[task] = false;
      });
      if (std::ranges::find(left, true) == left.end()) break;
      context_.slice->yield();
    }
  }
}

}  // namespace hearth
