// The interface that an operator of the generic path is written against.
//
//   Status Negate(OpCall& call) {
//     HEARTH_ASSIGN(const Tensor y, call.New(call.in(0).type(), call.in(0).shape()));
//     if (y.data() != nullptr) { ... }
//     return call.Give(y);
//   }
//
// An operator checks shapes, creates its outputs, and fills those that have elements. In a dry call
// every output is shape-only, so the same code infers shapes. Operand counts and types are checked
// beforehand, against the operator's OpSpec.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/function_ref.h"
#include "engine/base/result.h"
#include "engine/package/node_info.h"
#include "engine/tensor/tensor_memory.h"

namespace hearth {

namespace gpu {
class ModelContext;
}  // namespace gpu

struct KernelSet;
class Package;
class ThreadPool;

// Lets other work use the threads in the middle of a long node.
struct TimeSlice {
  std::chrono::steady_clock::time_point end;
  // Called on the node's own thread, while no task runs. It returns with a later `end`, or throws
  // to abandon the node.
  std::function<void()> yield;

  bool over() const { return std::chrono::steady_clock::now() >= end; }
};

// Has the first say in where an operator's new tensors lie. See arena.h.
class TensorSource {
 public:
  virtual ~TensorSource() = default;
  virtual std::optional<Tensor> Take(ElementType type, const Shape& shape) = 0;
};

struct OpContext {
  const KernelSet* kernels;
  ThreadPool* threads;
  TensorMemory memory;
  const TimeSlice* slice = nullptr;  // If null, a node runs to its end without yielding.
  uint64_t seed = 0;                 // For the random operators that have no seed of their own.
  TensorSource* arena = nullptr;
  // If set, large products and attentions run there, and so does a fused decoder.
  gpu::ModelContext* gpu = nullptr;
  const Package* package = nullptr;  // That holds the graph's constants, if one does.
};

class OpCall {
 public:
  OpCall(const NodeInfo& node, const OpContext& context, std::span<const Tensor> inputs, bool dry)
      : node_(node), context_(context), inputs_(inputs), outputs_(node.outputs.size()), dry_(dry) {}

  // A call of the same node on other inputs, for an operator that is built on another.
  OpCall With(std::span<const Tensor> inputs) const { return {node_, context_, inputs, dry_}; }

  const NodeInfo& node() const { return node_; }
  const OpContext& context() const { return context_; }
  const KernelSet& kernels() const { return *context_.kernels; }
  ThreadPool& threads() const { return *context_.threads; }
  const Buffer::Relief& relief() const { return context_.memory.relief(); }
  uint64_t seed() const { return context_.seed; }
  bool dry() const { return dry_; }

  std::span<const Tensor> inputs() const { return inputs_; }
  // The tensor is not `present` if the input is omitted.
  const Tensor& in(size_t index) const;
  bool has(size_t index) const { return in(index).present(); }
  bool wants(size_t output) const { return node_.Output(output) != kNone; }

  // A list that older opsets have as an attribute, and newer ones as an input.
  std::vector<int64_t> IntsOf(std::string_view attribute, size_t input) const;

  // The type that `attribute` names, or `fallback` if the node lacks the attribute.
  Result<ElementType> Type(std::string_view attribute, ElementType fallback) const;

  // The tensor is shape-only in a dry call.
  Result<Tensor> New(ElementType type, Shape shape) const;

  // An input of this type and shape that nothing reads after this node, or an absent tensor. An
  // elementwise operator may write its output there, which keeps the CPU's caches warm.
  Tensor SpareInput(ElementType type, const Shape& shape) const;

  Status Give(Result<Tensor> tensor, size_t output = 0);
  // Ends a dry call that cannot determine its outputs' shapes.
  Status GiveUp() {
    outputs_.clear();
    return {};
  }
  std::vector<Tensor> TakeOutputs() { return std::move(outputs_); }

  // Calls `body(first, end)` to cover `count` items that each touch about `cost` elements, on
  // several threads if there is enough work to pay for them.
  // Work that grows faster than the operands must go through ForRanges or ForTasks, in items of at
  // most a few milliseconds, because a node yields only between items. Neither may be nested.
  void ForRanges(int64_t count, int64_t cost, FunctionRef<void(int64_t, int64_t)> body) const;
  // Calls `body(task, thread)` for each task below `count`.
  void ForTasks(int64_t count, FunctionRef<void(int64_t, int)> body) const;
  // For a long loop on the node's own thread, outside ForRanges and ForTasks.
  void YieldIfDue() const {
    if (context_.slice != nullptr && context_.slice->over()) context_.slice->yield();
  }

 private:
  const NodeInfo& node_;
  const OpContext& context_;
  std::span<const Tensor> inputs_;
  std::vector<Tensor> outputs_;
  bool dry_;
};

struct OpSpec {
  std::string_view name;  // With its domain, if any: "com.microsoft.BiasGelu".
  int since;              // The oldest opset whose definition `run` implements.

  // A word for each input. Its letter gives the types that it takes:
  //   T any   N a number   F a float   Z an integer      the same type wherever the letter repeats
  //   A any   B bool       I int32 or int64              W a matrix in the kernels' layout
  //   S a sequence            V a tensor or a sequence
  // Then come any of these marks:
  //   ? optional   * repeated   $ its elements decide the outputs' shapes
  //   ~ its elements do not matter
  std::string_view inputs;
  int outputs;  // The maximum number.

  // A word for each attribute: "name", "name!" if it is required, or "name=one|another" if only
  // those values are implemented. A lone "*" accepts any attribute.
  std::string_view attributes;
  Status (*run)(OpCall&);
  bool repeatable = true;  // Whether equal inputs give equal outputs, so that it may be folded.
};

inline constexpr int kAnyOutputs = 1 << 20;

}  // namespace hearth
