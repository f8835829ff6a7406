#include "engine/ops/onnx/op_call.h"

#include <algorithm>

#include "engine/base/thread_pool.h"

namespace hearth {
namespace {

// A few microseconds of work, against the fraction of one that handing it over costs.
constexpr int64_t kTaskElements = 16384;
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
  if (!dry_) return context_.memory.Allocate(type, std::move(shape));
  HEARTH_TRY(CheckShape(shape));
  return Tensor::Hollow(type, std::move(shape));
}

Status OpCall::Give(Result<Tensor> tensor, size_t output) {
  if (!tensor) return Failure(std::move(tensor.error()));
  if (output < outputs_.size()) outputs_[output] = std::move(*tensor);
  return {};
}

void OpCall::ForRanges(int64_t count, int64_t cost,
                       FunctionRef<void(int64_t, int64_t)> body) const {
  if (count == 0) return;
  const int64_t items =
      std::max(CeilDiv(kTaskElements, std::max<int64_t>(cost, 1)), CeilDiv(count, kMaxTasks));
  threads().For(static_cast<int>(CeilDiv(count, items)), [&](int task, int /*thread*/) {
    body(task * items, std::min(count, (task + 1) * items));
  });
}

}  // namespace hearth
