#include "engine/gpu/logit_download.h"

#include <algorithm>
#include <bit>

#include "engine/state/decoder.h"

namespace hearth::gpu {

SelectTask AddLogitDownload(Builder& builder, const DeviceRows& logits) {
  constexpr uint32_t kWorkgroup = 256;
  // What a logit costs, in multiplications of a product.
  constexpr uint64_t kLogitWork = 16;
  const SelectTask task{logits, builder.TakeRows(kValues, kSampled, kSelectPiles),
                        builder.TakeRows(kDownload, kSampled, 1 + 2 * kMostChosen),
                        builder.TakeRows(kDownload, kSampled, logits.width)};
  builder.AddStage(kSampled, [task](const StepShape& shape, std::vector<Dispatch>& dispatches) {
    const uint32_t rows = shape.rows[1];
    for (const uint32_t phase : {0, 1}) {
      dispatches.push_back({{Shader::kSelect, {phase}},
                            {phase == 0 ? kSelectPiles / kWorkgroup : 1, rows, 1},
                            kLogitWork * rows * task.logits.width});
      dispatches.back().SetTask(task);
    }
  });
  return task;
}

Result<std::span<float>> ReadLogits(const Program& program, const SelectTask& download, size_t rows,
                                    std::vector<float>& spare) {
  const size_t width = download.whole.width;
  const std::span whole(program.Mapped(download.whole), rows * width);
  if (!program.downloads_are_cached()) spare.resize(whole.size());
  const std::span logits = program.downloads_are_cached() ? whole : std::span(spare);
  for (size_t row = 0; row < rows; ++row) {
    const std::span own = logits.subspan(row * width, width);
    const auto* chosen = reinterpret_cast<const uint32_t*>(program.Mapped(download.chosen)) +
                         row * download.chosen.stride;
    const size_t count = chosen[0];
    if (count > kMostChosen) {
      if (logits.data() != whole.data()) std::copy_n(&whole[row * width], width, own.data());
      continue;
    }
    if (count == 0) return Fail(ErrorCode::kDevice, "the GPU chose no logit");
    std::ranges::fill(own, kOmittedLogit);
    for (size_t at = 0; at < count; ++at) {
      const uint32_t token = chosen[1 + 2 * at];
      if (token >= width) return Fail(ErrorCode::kDevice, "the GPU chose a token that is none");
      own[token] = std::bit_cast<float>(chosen[2 + 2 * at]);
    }
  }
  return logits;
}

}  // namespace hearth::gpu
