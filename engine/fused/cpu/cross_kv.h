// Computes the keys and values that a decoder's cross-attention reads, from an encoder's output.
//
//   HEARTH_ASSIGN(CrossKvWriter writer, CrossKvWriter::Start(programs, output, setup));
//   KvSequence cross_kv(pages, programs.Layout(setup.kv_type));
//   while (!writer.done()) HEARTH_TRY(writer.Step(cross_kv));
#pragma once

#include "engine/fused/cpu/fused_decoder.h"
#include "engine/tensor/tensor.h"

namespace hearth {

class CrossKvWriter {
 public:
  // `encoder_output` is [1, positions, width]. Of `setup`, only the kernels, the threads and the KV
  // type count. `programs` must outlive the result.
  static Result<CrossKvWriter> Start(const CrossPrograms& programs, Tensor encoder_output,
                                     StepSetup setup);

  bool done() const { return !encoder_output_.present(); }

  // Appends some positions to `cross_kv`, which starts empty and is the same in each call.
  Status Step(KvSequence& cross_kv);

 private:
  CrossKvWriter(const CrossPrograms& programs, Tensor encoder_output, const StepSetup& setup,
                Workspace workspace);

  void Store(const hearth::Step& step, size_t layer, const KvSequence& cross_kv) const;

  const CrossPrograms* programs_;
  Tensor encoder_output_;
  StepSetup setup_;
  Workspace workspace_;
};

}  // namespace hearth
