// A graph of the generic path, checked and ready to run. It never changes.
#pragma once

#include <functional>
#include <vector>

#include "engine/generic/ops/operator_set.h"
#include "engine/package/description.h"

namespace hearth {

class Package;

struct GenericProgram {
  // Gives a constant whenever a node needs it.
  using Constants = std::function<Result<Tensor>(int value)>;

  struct Instruction {
    CheckedNode node;
    std::vector<int> last_used;  // The values that nothing needs after it.
    // Fusion has made it needless. It runs only for an observer, who then sees the user's values.
    bool only_observed = false;
  };

  // Checks every node, and that each value is made once, before it is read.
  static Result<GenericProgram> Build(const GraphInfo& graph, const OperatorSet& operators,
                                      Constants constants);

  // With the constants of a package, in place.
  static Result<GenericProgram> Build(const GraphInfo& graph, const OperatorSet& operators,
                                      const Package& package);

  std::vector<ValueInfo> values;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Instruction> instructions;
  Constants constants;
  std::vector<bool> read;  // For each input, by its value: whether a node or an output has it.
  const Package* package = nullptr;  // Set if the constants lie in one.
};

// "node NAME (OPERATOR)", for messages.
std::string Describe(const NodeInfo& node);

}  // namespace hearth
