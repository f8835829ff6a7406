// The cross-attention KV is computed once, into pages of its own.
#include <algorithm>

#include "engine/fused/cpu/fused_decoder.h"
#include "engine/matmul/product.h"
#include "engine/tasks/transcribe/window_decoder.h"

namespace hearth {
namespace {

static_assert(kPassRows % kPageTokens == 0, "a pass fills whole pages");

size_t BytesOf(const PageLayout& layout, const SpeechModel& model) {
  return layout.bytes[static_cast<int>(model.generation.kv_type)];
}

class FusedWindowDecoder final : public WindowDecoder {
 public:
  FusedWindowDecoder(const SpeechModel& model, Tensor encoder_output, const StepSetup& setup,
                     Workspace workspace, std::unique_ptr<Decoder> decoder, PagePool& pages)
      : programs_(*model.fused),
        encoder_output_(std::move(encoder_output)),
        setup_(setup),
        workspace_(std::move(workspace)),
        decoder_(std::move(decoder)),
        cross_kv_(pages, {BytesOf(programs_.decoder.cross_pages, model)}),
        sequence_(pages, decoder_->layout()) {}

  Result<bool> Prepare() override {
    const int count =
        std::min(kPassRows, static_cast<int>(encoder_output_.dim(1)) - cross_kv_.size());
    HEARTH_TRY(cross_kv_.Reserve(count));
    // Rows of encoder output have no token ids, and the program reads none.
    const std::vector<int> zeros(count);
    const Step step{setup_, zeros, zeros, {}, {}, workspace_.arenas(), workspace_.scratch()};
    const Rows input = *programs_.cross_kv.encoder_output;
    step.ForEachRow(input, [&](int row) {
      std::copy_n(encoder_output_.data<float>() + int64_t{cross_kv_.size() + row} * input.width,
                  input.width, step.Row(input, row));
    });
    for (const auto& instruction : programs_.cross_kv.instructions) instruction.op->Run(step);
    const auto layers = static_cast<int>(programs_.decoder.cross_pages.layers.size());
    setup_.threads->For(layers, [&](int layer, int /*thread*/) { Store(step, layer); });
    cross_kv_.Append(zeros);
    if (cross_kv_.size() < encoder_output_.dim(1)) return false;
    encoder_output_ = {};
    workspace_ = {};
    return true;
  }

  Result<std::span<float>> Feed(std::span<const TokenId> tokens) override {
    const StepEntry entry{&sequence_, tokens, 1, &cross_kv_};
    return decoder_->Step({&entry, 1});
  }

  void Restart() override { sequence_.Rewind(0); }
  size_t page_bytes() const override { return cross_kv_.bytes() + sequence_.bytes(); }

 private:
  void Store(const Step& step, size_t index) const {
    const PageLayout::Layer& layer = programs_.decoder.cross_pages.layers[index];
    const Rows& keys = programs_.cross_kv.outputs[2 * index];
    const Rows& values = programs_.cross_kv.outputs[2 * index + 1];
    for (int head = 0; head < layer.heads; ++head) {
      for (int row = 0; row < step.Count(keys); ++row) {
        const int position = cross_kv_.size() + row, column = head * layer.head_size;
        step.kernels->StoreKv(
            {step.kv_type, layer.head_size}, step.Row(keys, row) + column,
            step.Row(values, row) + column, position % kPageTokens,
            cross_kv_.page(position / kPageTokens) + layer.SlabOffset(step.kv_type, head));
      }
    }
  }

  const SpeechModel::Fused& programs_;
  Tensor encoder_output_;
  const StepSetup setup_;
  Workspace workspace_;
  const std::unique_ptr<Decoder> decoder_;
  KvSequence cross_kv_;
  KvSequence sequence_;
};

}  // namespace

Result<std::unique_ptr<WindowDecoder>> CreateFusedWindowDecoder(const SpeechModel& model,
                                                                Tensor encoder_output,
                                                                const OpContext& context,
                                                                PagePool& pages) {
  StepSetup setup{context.kernels,          context.threads,
                  model.generation.kv_type, model.generation.context_length,
                  {kMostFedTokens, 1},      kEncoderPositions};
  const std::shared_ptr<const FusedProgram> unowned(std::shared_ptr<void>(), &model.fused->decoder);
  HEARTH_ASSIGN(auto decoder, CreateFusedDecoder(unowned, setup));
  setup.most_rows = {kPassRows, 0};
  HEARTH_ASSIGN(Workspace workspace, Workspace::Allocate(model.fused->cross_kv, setup));
  return std::make_unique<FusedWindowDecoder>(model, std::move(encoder_output), setup,
                                              std::move(workspace), std::move(decoder), pages);
}

size_t WindowPageBytes(const SpeechModel& model) {
  if (!model.fused) return 0;
  const FusedProgram& decoder = model.fused->decoder;
  return CeilDiv(kEncoderPositions, kPageTokens) * BytesOf(decoder.cross_pages, model) +
         decoder.Layout(model.generation.kv_type)
             .MostBytes(model.generation.context_length, kMostFedTokens);
}

}  // namespace hearth
