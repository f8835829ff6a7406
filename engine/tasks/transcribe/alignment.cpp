#include "engine/tasks/transcribe/alignment.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/base/half.h"
#include "engine/gpu/model_context.h"
#include "engine/matmul/float_product.h"

namespace hearth {
namespace {

constexpr int kMedianWidth = 7;

// Gives each column a mean of 0 and a deviation of 1 over the rows.
void StandardizeColumns(float* matrix, int rows, int columns) {
  std::vector<double> sums(columns), squares(columns);
  for (int at = 0; at < rows * columns; ++at) sums[at % columns] += matrix[at];
  for (int at = 0; at < rows * columns; ++at) {
    matrix[at] -= static_cast<float>(sums[at % columns] / rows);
    squares[at % columns] += double{matrix[at]} * matrix[at];
  }
  for (int at = 0; at < rows * columns; ++at) {
    const double variance = squares[at % columns] / rows;
    matrix[at] = variance > 0 ? static_cast<float>(matrix[at] / std::sqrt(variance)) : 0;
  }
}

// The row is mirrored at both ends, unless it is too short for that.
float MedianAround(std::span<const float> row, int center) {
  const int last = static_cast<int>(row.size()) - 1;
  if (last < kMedianWidth / 2) return row[center];
  std::array<float, kMedianWidth> near;
  for (int at = 0; at < kMedianWidth; ++at) {
    const int column = std::abs(center + at - kMedianWidth / 2);
    near[at] = row[std::min(column, 2 * last - column)];
  }
  std::nth_element(near.begin(), near.begin() + kMedianWidth / 2, near.end());
  return near[kMedianWidth / 2];
}

}  // namespace

Status CheckTimesWords(const SpeechModel& model) {
  const KvType type = model.generation.kv_type;
  if (model.fused && (type == KvType::kF16 || type == KvType::kF32)) return {};
  return Fail(ErrorCode::kUnsupported,
              "the model cannot time words, since its decoder is not on the fused path; convert an "
              "export of optimum's");
}

std::vector<int> WarpRows(std::span<const float> scores, int columns) {
  enum Move : uint8_t { kBoth, kDown, kRight };
  const int rows = static_cast<int>(scores.size()) / columns;
  std::vector<Move> moves(scores.size());
  // The best sums of the row above and of this one, after a column that no path may use.
  std::vector<float> above(columns + 1, -INFINITY), sums = above;
  above[0] = 0;
  for (int row = 0; row < rows; ++row) {
    sums[0] = -INFINITY;
    for (int column = 0; column < columns; ++column) {
      const std::array<float, 3> from = {above[column], above[column + 1], sums[column]};
      const auto move = static_cast<Move>(std::ranges::max_element(from) - from.begin());
      moves[row * columns + column] = move;
      sums[column + 1] = from[move] + scores[row * columns + column];
    }
    std::swap(above, sums);
  }
  std::vector<int> starts(rows);
  for (int row = rows - 1, column = columns - 1; row >= 0 && column >= 0;) {
    starts[row] = column;
    const Move move = moves[row * columns + column];
    row -= move == kRight ? 0 : 1;
    column -= move == kDown ? 0 : 1;
  }
  return starts;
}

Alignment::Alignment(const SpeechModel& model, const SpeechDecoder& decoder, OpContext context,
                     PagePool& pages)
    : layers_(model.fused->decoder.cross_pages.layers),
      kv_type_(model.generation.kv_type),
      decoder_(decoder),
      context_(std::move(context)),
      sequence_(pages, decoder.decoder().layout()),
      queries_(layers_.size()) {
  const std::vector<int>& listed = model.info.alignment_heads;
  for (size_t at = 0; at < listed.size(); at += 2) heads_.push_back({listed[at], listed[at + 1]});
  // OpenAI's default is every head in the later half of the layers.
  for (size_t layer = layers_.size() / 2; listed.empty() && layer < layers_.size(); ++layer) {
    for (int index = 0; index < layers_[layer].heads; ++index)
      heads_.push_back({static_cast<int>(layer), index});
  }
}

Result<Alignment> Alignment::Start(const SpeechModel& model, const SpeechDecoder& decoder,
                                   std::span<const TokenId> prompt, std::span<const TokenId> text,
                                   int positions, const OpContext& context, PagePool& pages) {
  Alignment alignment(model, decoder, context, pages);
  std::vector<TokenId>& tokens = alignment.tokens_;
  tokens.assign(prompt.begin(), prompt.end());
  tokens.insert(tokens.end(), text.begin(), text.end());
  tokens.resize(std::min<size_t>(tokens.size(), model.generation.context_length - 1));
  tokens.push_back(model.info.tokens.end);
  alignment.first_row_ = static_cast<int>(prompt.size()) - 1;
  alignment.text_tokens_ = static_cast<int>(text.size());
  alignment.positions_ = std::clamp(positions, 1, decoder.cross_kv()->size());
  const auto zeros = [&](int64_t columns) {
    return context.memory.Allocate(ElementType::kFloat32, {alignment.rows(), columns})
        .map([](Tensor matrix) {
          std::fill_n(matrix.data<float>(), matrix.size(), 0.0f);
          return matrix;
        });
  };
  for (const auto& [layer, index] : alignment.heads_) {
    if (alignment.queries_[layer].present()) continue;
    const PageLayout::Layer& place = alignment.layers_[layer];
    HEARTH_ASSIGN(alignment.queries_[layer], zeros(int64_t{place.heads} * place.head_size));
  }
  HEARTH_ASSIGN(alignment.scores_, zeros(alignment.positions_));
  return alignment;
}

Status Alignment::ReadTokens() {
  const int first = sequence_.size();
  std::vector<float*> places;
  places.reserve(queries_.size());
  for (const Tensor& queries : queries_)
    places.push_back(queries.present() ? queries.data<float>() + first * queries.dim(1) : nullptr);
  const StepEntry entry{
      .sequence = &sequence_,
      .tokens = std::span(tokens_).subspan(first, std::min(kSpeechStepRows, rows() - first)),
      .cross_kv = &*decoder_.cross_kv(),
      .cross_queries = places};
  HEARTH_TRY(decoder_.decoder().Step({&entry, 1}));
  return {};
}

// Attention never stores its weights, so they are computed again, over the audio's positions only.
Result<Tensor> Alignment::AttentionOf(const Head& head) const {
  const PageLayout::Layer& layer = layers_[head.layer];
  Weights keys{positions_, layer.head_size};
  std::vector<float> panels(keys.float_bytes() / sizeof(float));
  keys.floats = panels.data();
  const KvSequence& cross_kv = *decoder_.cross_kv();
  std::vector<const std::byte*> slabs(CeilDiv(positions_, kPageTokens));
  for (int page = 0; page < std::ssize(slabs); ++page)
    slabs[page] = cross_kv.page(page) + layer.SlabOffset(kv_type_, head.index);
  std::vector<std::byte> fetched;
  if (BlockAllocator* allocator = cross_kv.allocator()) {
    const size_t key_bytes = layer.Slab(kv_type_).values_offset();
    fetched.resize(slabs.size() * key_bytes);
    const auto fetch = [&] { return allocator->Read(slabs, fetched); };
    HEARTH_TRY(context_.gpu->device().Do(fetch, /*work=*/0));
    for (size_t page = 0; page < slabs.size(); ++page) slabs[page] = &fetched[page * key_bytes];
  }
  for (int position = 0; position < positions_; ++position) {
    const std::byte* slab = slabs[position / kPageTokens];
    for (int element = 0; element < layer.head_size; ++element) {
      const int at = element * kPageTokens + position % kPageTokens;
      panels[keys.FloatIndex(position, element)] =
          kv_type_ == KvType::kF32 ? reinterpret_cast<const float*>(slab)[at]
                                   : HalfToFloat(reinterpret_cast<const Half*>(slab)[at]);
    }
  }
  HEARTH_ASSIGN(Tensor weights, context_.memory.Allocate(ElementType::kFloat32, scores_.shape()));
  const Tensor& queries = queries_[head.layer];
  const auto query = [&](int64_t row) -> const float* {
    return queries.data<float>() + row * queries.dim(1) + head.index * layer.head_size;
  };
  const FloatProduct product{keys, rows(), query, weights.data<float>(),
                             static_cast<size_t>(positions_)};
  for (int64_t task = 0; task < product.tasks(); ++task) product.RunTask(*context_.kernels, task);
  for (int row = 0; row < rows(); ++row) {
    float* scores = weights.data<float>() + row * positions_;
    context_.kernels->softmax(scores, positions_, scores);
  }
  return weights;
}

Status Alignment::Step() {
  if (sequence_.size() < rows()) return ReadTokens();
  HEARTH_ASSIGN(const Tensor weights, AttentionOf(heads_[next_head_++]));
  StandardizeColumns(weights.data<float>(), rows(), positions_);
  context_.threads->For(rows(), [&](int row, int /*thread*/) {
    const std::span<const float> own(weights.data<float>() + row * positions_, positions_);
    for (int at = 0; at < positions_; ++at)
      scores_.data<float>()[row * positions_ + at] += MedianAround(own, at);
  });
  return {};
}

// A row attends to the token that it predicts. Tokens past the decoder's context get the last time.
std::vector<int> Alignment::Starts() const {
  const std::span<const float> scores(scores_.data<float>(), scores_.size() - positions_);
  std::vector<int> starts =
      WarpRows(scores.subspan(size_t{1} * first_row_ * positions_), positions_);
  starts.resize(text_tokens_ + 1, int{starts.back()});
  return starts;
}

}  // namespace hearth
