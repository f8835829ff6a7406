// A decoder's graph, checked and turned into operators with their memory planned.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/ops/node_reader.h"
#include "engine/ops/operator.h"
#include "engine/package/description.h"

namespace hearth {

struct Program {
  struct Instruction {
    std::unique_ptr<const Operator> op;
    std::string label;  // The operator and its widths: what a profile adds time up by.
    const NodeInfo* node;
    std::vector<std::pair<const std::string*, Rows>> outputs;  // With their names.
  };

  // `weights` is where the tensors' offsets count from. No weight is read. `description` must
  // outlast the result.
  static Result<Program> Build(const PackageDescription& description, const std::byte* weights);

  std::vector<Instruction> instructions;
  std::array<size_t, kRowSets> floats_per_row;
  Rows logits;
  int attention_layers;
  PageBytes page_bytes;
};

}  // namespace hearth
