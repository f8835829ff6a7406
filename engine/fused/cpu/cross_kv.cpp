#include "engine/fused/cpu/cross_kv.h"

#include <algorithm>

#include "engine/fused/cpu/fused_decoder.h"
#include "engine/package/package.h"

namespace hearth {
namespace {

class CpuCrossKv final : public CrossKvWriter {
 public:
  CpuCrossKv(const CrossPrograms& programs, Tensor encoder_output, const StepSetup& setup,
             Workspace workspace)
      : CrossKvWriter(std::move(encoder_output), nullptr),
        programs_(programs),
        setup_(setup),
        workspace_(std::move(workspace)) {}

 private:
  Status Write(const float* rows, std::span<const TokenId> zeros,
               const KvSequence& cross_kv) override {
    const FusedProgram& program = programs_.cross_kv;
    HEARTH_TRY(program.package->VerifyWeights(*setup_.threads));
    const hearth::Step step{
        setup_, zeros, zeros, {}, {}, workspace_.arenas(), workspace_.scratch()};
    const Rows input = *program.encoder_output;
    step.ForEachRow(input, [&](int row) {
      std::copy_n(rows + int64_t{row} * input.width, input.width, step.Row(input, row));
    });
    for (const CpuOperator& op : workspace_.operators()) op->Run(step);
    const auto layers = static_cast<int>(programs_.decoder.cross_pages.layers.size());
    setup_.threads->For(layers, [&](int layer, int /*thread*/) { Store(step, layer, cross_kv); });
    return {};
  }

  void FreeMemory() override { workspace_ = {}; }

  void Store(const hearth::Step& step, size_t layer, const KvSequence& cross_kv) const {
    const PageLayout::Layer& place = programs_.decoder.cross_pages.layers[layer];
    const Rows& keys = programs_.cross_kv.outputs[2 * layer];
    const Rows& values = programs_.cross_kv.outputs[2 * layer + 1];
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

  const CrossPrograms& programs_;
  const StepSetup setup_;
  Workspace workspace_;
};

}  // namespace

Result<std::unique_ptr<CrossKvWriter>> StartCpuCrossKv(const CrossPrograms& programs,
                                                       Tensor encoder_output, StepSetup setup) {
  setup.most_rows = {};
  HEARTH_ASSIGN(setup.most_rows[0], CrossKvWriter::PassRows(programs, encoder_output));
  HEARTH_ASSIGN(Workspace workspace, Workspace::Allocate(programs.cross_kv, setup));
  return std::make_unique<CpuCrossKv>(programs, std::move(encoder_output), setup,
                                      std::move(workspace));
}

}  // namespace hearth
