// A graph on rows, checked and turned into operators with their memory planned.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/fused/cpu/node_reader.h"
#include "engine/fused/cpu/operator.h"
#include "engine/package/description.h"

namespace hearth {

struct FusedProgram {
  struct Instruction {
    std::unique_ptr<const Operator> op;
    std::string label;  // The operator and its widths: what a profile adds time up by.
    const NodeInfo* node;
    std::vector<std::pair<const std::string*, Rows>> outputs;  // With their names.
  };

  // No weight is read. Without a `package`, the result cannot run. The arguments must outlast it.
  static Result<FusedProgram> Build(const PackageDescription& description, const GraphInfo& graph,
                                    const Package* package);

  // Refuses one that does not map tokens to logits, or that does or does not read a memory.
  Status CheckDecoder(bool has_cross_attention) const;
  const Rows& logits() const { return outputs[0]; }

  std::vector<Instruction> instructions;
  std::array<size_t, kRowSets> floats_per_row;
  std::optional<Rows> states;  // Its input, if that is an encoder's states instead of tokens.
  std::vector<Rows> outputs;
  int embedded_tokens;
  PageLayout pages;
  PageLayout cross_pages;
  const Package* package;
};

}  // namespace hearth
