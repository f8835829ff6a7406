#include "engine/fused/cpu/cross_kv.h"

#include <algorithm>

#include "engine/package/package.h"

namespace hearth {
namespace {

static_assert(kPassRows % kPageTokens == 0, "a pass fills whole pages");

}  // namespace

CrossKvWriter::CrossKvWriter(const CrossPrograms& programs, Tensor encoder_output,
                             const StepSetup& setup, Workspace workspace)
    : programs_(&programs),
      encoder_output_(std::move(encoder_output)),
      setup_(setup),
      workspace_(std::move(workspace)) {}

Result<CrossKvWriter> CrossKvWriter::Start(const CrossPrograms& programs, Tensor encoder_output,
                                           StepSetup setup) {
  HEARTH_REQUIRE(HeldAs(encoder_output.type()) == ElementType::kFloat32 &&
                     encoder_output.rank() == 3 && encoder_output.dim(0) == 1 &&
                     encoder_output.dim(1) > 0 &&
                     encoder_output.dim(2) == programs.cross_kv.encoder_output->width,
                 "the encoder gave {}", Describe(encoder_output));
  setup.most_rows = {static_cast<int>(std::min<int64_t>(kPassRows, encoder_output.dim(1))), 0};
  HEARTH_ASSIGN(Workspace workspace, Workspace::Allocate(programs.cross_kv, setup));
  return CrossKvWriter(programs, std::move(encoder_output), setup, std::move(workspace));
}

Status CrossKvWriter::Step(KvSequence& cross_kv) {
  const FusedProgram& program = programs_->cross_kv;
  HEARTH_TRY(program.package->VerifyWeights(*setup_.threads));
  const int count = std::min(kPassRows, static_cast<int>(encoder_output_.dim(1)) - cross_kv.size());
  HEARTH_TRY(cross_kv.Reserve(count));
  // Rows of encoder output have no token ids, and the program reads none.
  const std::vector<int> zeros(count);
  const hearth::Step step{setup_, zeros, zeros, {}, {}, workspace_.arenas(), workspace_.scratch()};
  const Rows input = *program.encoder_output;
  step.ForEachRow(input, [&](int row) {
    std::copy_n(encoder_output_.data<float>() + int64_t{cross_kv.size() + row} * input.width,
                input.width, step.Row(input, row));
  });
  for (const CpuOperator& op : workspace_.operators()) op->Run(step);
  const auto layers = static_cast<int>(programs_->decoder.cross_pages.layers.size());
  setup_.threads->For(layers, [&](int layer, int /*thread*/) { Store(step, layer, cross_kv); });
  cross_kv.Append(zeros);
  if (cross_kv.size() < encoder_output_.dim(1)) return {};
  encoder_output_ = {};
  workspace_ = {};
  return {};
}

void CrossKvWriter::Store(const hearth::Step& step, size_t layer,
                          const KvSequence& cross_kv) const {
  const PageLayout::Layer& place = programs_->decoder.cross_pages.layers[layer];
  const Rows& keys = programs_->cross_kv.outputs[2 * layer];
  const Rows& values = programs_->cross_kv.outputs[2 * layer + 1];
  for (int head = 0; head < place.heads; ++head) {
    for (int row = 0; row < step.Count(keys); ++row) {
      const int position = cross_kv.size() + row, column = head * place.head_size;
      step.kernels->StoreKv(
          place.Slab(step.kv_type), step.Row(keys, row) + column, step.Row(values, row) + column,
          position % kPageTokens,
          cross_kv.page(position / kPageTokens) + place.SlabOffset(step.kv_type, head));
    }
  }
}

}  // namespace hearth
