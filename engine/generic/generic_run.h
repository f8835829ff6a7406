// One run of a graph on the generic path, a node at a time, so that its caller can do other work
// in between.
//
//   HEARTH_ASSIGN(GenericRun run, GenericRun::Start(*model->generic(), context, {{"input", x}}));
//   while (!run.done()) HEARTH_TRY(run.Step());
//   HEARTH_ASSIGN(const std::vector<NamedTensor> outputs, run.Outputs());
//
// A value is freed after its last reader. The program must outlive the run and its outputs.
#pragma once

#include <string>
#include <vector>

#include "engine/generic/generic_program.h"
#include "engine/tensor/named_tensor.h"

namespace hearth {

// How often the loops of one run may go back to their start, in all.
inline constexpr uint64_t kMaxLoopRepeats = 1 << 20;

class GenericRun {
 public:
  // An input of the wrong type is converted if the graph wants floats, or if converting changes no
  // element. An input that nothing reads may be omitted.
  static Result<GenericRun> Start(const GenericProgram& program, OpContext context,
                                  std::span<const NamedTensor> inputs);

  bool done() const { return next_ == program_->instructions.size(); }
  // The instruction that Step runs. Call while done() is false.
  const GenericProgram::Instruction& next() const { return program_->instructions[next_]; }
  // A measure of the work so far that is the same on every machine.
  uint64_t elements_made() const { return elements_made_; }

  // Runs the next node, and blocks until that is done. A failure names the node.
  Status Step(const ValueObserver& observer = nullptr);

  // Call once done() is true. The outputs are in the graph's order.
  Result<std::vector<NamedTensor>> Outputs() const;

 private:
  GenericRun(const GenericProgram& program, OpContext context)
      : program_(&program), context_(std::move(context)), values_(program.values.size()) {}

  Result<Tensor> Read(int id) const;
  Status CheckPackage() const;
  Result<std::vector<Tensor>> Call(const GenericProgram::Instruction& instruction);
  void TakeArena();
  Status Keep(const NodeInfo& node, std::span<Tensor> outputs, const ValueObserver& observer);

  const GenericProgram* program_;
  OpContext context_;
  std::unique_ptr<TensorArena> arena_;
  std::vector<Tensor> values_;
  size_t next_ = 0;
  uint64_t repeats_ = 0;  // Of all loops.
  uint64_t elements_made_ = 0;
};

// Runs a program to its end.
Result<std::vector<NamedTensor>> RunGenericProgram(const GenericProgram& program,
                                                   const OpContext& context,
                                                   std::span<const NamedTensor> inputs,
                                                   const ValueObserver& observer = nullptr);

// "float32 [?, 3]"
std::string Describe(const ValueInfo& value);

}  // namespace hearth
