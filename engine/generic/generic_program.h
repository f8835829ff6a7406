// A generic graph, checked and ready to run. Immutable once built.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/generic/arena.h"
#include "engine/generic/ops/operator_set.h"
#include "engine/package/description.h"

namespace hearth {

class Package;

struct GenericProgram {
  // Called for a constant's tensor whenever a node needs it.
  using Constants = std::function<Result<Tensor>(int value)>;

  struct Instruction {
    CheckedNode node;
    std::vector<int> last_used;  // The values that can be freed after this instruction.
    // A fusion replaced this node. It runs only for an observer, which then sees the values of the
    // user's graph.
    bool only_observed = false;
    std::optional<size_t> loop_start;  // For the end of a loop: the index of its first instruction.
  };

  // Checks every node, and that each value is produced once, before it is read.
  static Result<GenericProgram> Build(const GraphInfo& graph, const OperatorSet& operators,
                                      Constants constants);

  // Uses the package's constants in place.
  static Result<GenericProgram> Build(const GraphInfo& graph, const OperatorSet& operators,
                                      const Package& package);

  std::vector<ValueInfo> values;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Instruction> instructions;
  Constants constants;
  std::vector<bool> read;  // Indexed by an input's value: whether a node or an output reads it.
  const Package* package = nullptr;  // Set if the constants are in a package.

  // With a package, the first run plans the memory of all.
  struct Planned {
    std::once_flag once;
    ArenaPlan plan;
  };
  std::shared_ptr<Planned> planned = std::make_shared<Planned>();
};

// "node NAME (OPERATOR)", for messages.
std::string Describe(const NodeInfo& node);

}  // namespace hearth
