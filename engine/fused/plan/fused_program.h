// A fused graph, checked and with its memory planned. It is the same for every back end.
#pragma once

#include <string>
#include <vector>

#include "engine/base/result.h"
#include "engine/fused/plan/operation.h"
#include "engine/package/description.h"

namespace hearth {

class Package;

struct FusedProgram {
  struct Instruction {
    plan::Operation operation;
    std::string label;  // The operator and its widths. A profile sums time by this label.
    const NodeInfo* node;
    std::vector<std::pair<const std::string*, Rows>> outputs;  // With their names.
  };

  // Reads no weights. If `package` is null, the graph is only checked and the result cannot run.
  // The arguments must outlive the result.
  static Result<FusedProgram> Build(const PackageDescription& description, const GraphInfo& graph,
                                    const Package* package);

  // Refuses a program that does not map tokens to logits, or whose use of cross-attention does not
  // match `has_cross_attention`.
  Status CheckDecoder(bool has_cross_attention) const;
  SequenceLayout Layout(KvType type) const;

  const Rows& logits() const { return outputs[0]; }

  std::vector<Instruction> instructions;
  std::array<size_t, kRowSets> floats_per_row;
  // The program's input, if that is an encoder output instead of token ids.
  std::optional<Rows> encoder_output;
  std::vector<Rows> outputs;
  int embedded_tokens;
  int row_width;  // Of a token's embedding. 0 unless only one operator reads the tokens.
  PageLayout pages;
  PageLayout window_pages;
  PageLayout cross_pages;
  int window;
  int short_context;
  bool recomputes_at_switch;
  size_t state_floats;
  size_t draft_floats;  // For each draft of a step: the inputs that are kept, to replay it.
  const Package* package;
};

// A decoder with cross-attention, and the program that computes the KV for that.
struct CrossPrograms {
  // Builds the task's `first` and `main` graphs, and checks them against each other. As for
  // FusedProgram::Build, `package` may be null.
  static Result<CrossPrograms> Build(const PackageDescription& description, const TaskInfo& task,
                                     const Package* package);

  // Of the sequence that holds the cross-attention KV.
  SequenceLayout Layout(KvType type) const {
    return {decoder.cross_pages.bytes[static_cast<int>(type)]};
  }

  FusedProgram cross_kv;
  FusedProgram decoder;
};

}  // namespace hearth
