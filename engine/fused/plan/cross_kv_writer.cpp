#include "engine/fused/plan/cross_kv_writer.h"

#include <algorithm>

namespace hearth {

static_assert(kPassRows % kPageTokens == 0, "a pass fills whole pages");

Result<int> CrossKvWriter::PassRows(const CrossPrograms& programs, const Tensor& encoder_output) {
  HEARTH_REQUIRE(HeldAs(encoder_output.type()) == ElementType::kFloat32 &&
                     encoder_output.rank() == 3 && encoder_output.dim(0) == 1 &&
                     encoder_output.dim(1) > 0 &&
                     encoder_output.dim(2) == programs.cross_kv.encoder_output->width,
                 "the encoder gave {}", Describe(encoder_output));
  return static_cast<int>(std::min<int64_t>(kPassRows, encoder_output.dim(1)));
}

Status CrossKvWriter::Step(KvSequence& cross_kv) {
  const int count = std::min(kPassRows, static_cast<int>(encoder_output_.dim(1)) - cross_kv.size());
  HEARTH_TRY(cross_kv.UseAllocator(allocator_));
  HEARTH_TRY(cross_kv.Reserve(count));
  const std::vector<TokenId> zeros(count);
  HEARTH_TRY(Write(encoder_output_.data<float>() + cross_kv.size() * encoder_output_.dim(2), zeros,
                   cross_kv));
  cross_kv.Append(zeros);
  if (cross_kv.size() < encoder_output_.dim(1)) return {};
  encoder_output_ = {};
  FreeMemory();
  return {};
}

}  // namespace hearth
