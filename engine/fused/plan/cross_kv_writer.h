// Computes the keys and values that a decoder's cross-attention reads, from an encoder's output.
// Each back end has its own kind.
//
//   HEARTH_ASSIGN(const auto writer, StartCrossKv(model, output, kv_type, context));
//   KvSequence cross_kv(pages, model.cross()->Layout(kv_type));
//   while (!writer->done()) HEARTH_TRY(writer->Step(cross_kv));
#pragma once

#include "engine/fused/plan/fused_program.h"
#include "engine/state/kv_sequence.h"
#include "engine/tensor/tensor.h"

namespace hearth {

class CrossKvWriter {
 public:
  // Checks that `encoder_output` is [1, positions, width], and returns the most rows of a Step.
  static Result<int> PassRows(const CrossPrograms& programs, const Tensor& encoder_output);

  virtual ~CrossKvWriter() = default;

  bool done() const { return !encoder_output_.present(); }

  // Appends some positions to `cross_kv`, which starts empty and is the same in each call.
  Status Step(KvSequence& cross_kv);

 protected:
  CrossKvWriter(Tensor encoder_output, BlockAllocator* allocator)
      : encoder_output_(std::move(encoder_output)), allocator_(allocator) {}

 private:
  // Fills the reserved positions. Rows of encoder output have no token ids, and so have zeros.
  virtual Status Write(const float* rows, std::span<const TokenId> zeros,
                       const KvSequence& cross_kv) = 0;
  virtual void FreeMemory() = 0;

  Tensor encoder_output_;
  BlockAllocator* const allocator_;
};

}  // namespace hearth
