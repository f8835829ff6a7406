// One run of a voice's graph, a node at a time.
//
//   HEARTH_ASSIGN(Synthesis synthesis, Synthesis::Start(graph, voice, {speaker}, ids, context));
//   while (!synthesis.done()) HEARTH_TRY(synthesis.Step());
//   HEARTH_ASSIGN(const Tensor samples, synthesis.Samples());
#pragma once

#include "engine/generic/generic_run.h"
#include "engine/tasks/speak/voice.h"

namespace hearth {

struct SpeakingOptions {
  Speaker speaker;
  float speed = 1;
  uint64_t seed = 0;  // For the noise that the graph draws.
};

class Synthesis {
 public:
  // `graph` must outlive the synthesis.
  static Result<Synthesis> Start(const GenericProgram& graph, const Voice& voice,
                                 const SpeakingOptions& options, const PhonemeIds& ids,
                                 OpContext context);

  bool done() const { return run_.done(); }
  Status Step() { return run_.Step(); }

  // Call once done() is true. The tensor has 16-bit integers.
  Result<Tensor> Samples() const;

 private:
  Synthesis(GenericRun run, TensorMemory memory, bool normalizes)
      : run_(std::move(run)), memory_(std::move(memory)), normalizes_(normalizes) {}

  GenericRun run_;
  TensorMemory memory_;
  bool normalizes_;  // Whether the loudest sample is scaled to the full range, as Piper does.
};

}  // namespace hearth
