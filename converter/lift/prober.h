// Probing: evaluates, for a step of any size, the values of a decoder that depend only on shapes,
// masks and positions. For values that depend on the text ("data"), it computes only the shapes.
#pragma once

#include <span>
#include <vector>

#include "converter/lift/decoder_inputs.h"
#include "engine/generic/ops/operator_set.h"

namespace hearth {

template <class T>
using Lifted = tl::expected<T, Problem>;

inline tl::unexpected<Problem> Obstacle(const Node& node, std::string reason) {
  return tl::unexpected(node.ProblemAt(stage::kLift, std::move(reason)));
}

// Indexed by ValueId. A tensor that the probe did not need is not `present`.
using Probe = std::vector<Tensor>;

class Prober {
 public:
  // The arguments must outlive the prober.
  static Lifted<Prober> Create(const Graph& graph, const DecoderInputs& inputs,
                               const OperatorSet& operators, const OpContext& context);

  const Graph& graph() const { return graph_; }
  const DecoderInputs& inputs() const { return inputs_; }
  const OpContext& context() const { return context_; }
  const CheckedNode& checked(size_t node) const { return checked_[node]; }
  bool IsData(ValueId id) const { return id != kNone && data_[id]; }

  // Computes the values listed in `elements` and the shapes of those in `shapes`, running only the
  // nodes that they need.
  Lifted<Probe> Run(ProbeStep step, std::span<const ValueId> elements,
                    std::span<const ValueId> shapes);

 private:
  enum class Need : uint8_t { kNothing, kShape, kElements };

  Prober(const Graph& graph, const DecoderInputs& inputs, const OpContext& context)
      : graph_(graph), inputs_(inputs), context_(context), data_(graph.values.size()) {}

  Result<Tensor> Source(ValueId id, Need need, ProbeStep step);

  const Graph& graph_;
  const DecoderInputs& inputs_;
  const OpContext& context_;
  std::vector<CheckedNode> checked_;
  std::vector<bool> data_;
  std::map<ValueId, Tensor> constants_;  // The constants read so far.
};

}  // namespace hearth
