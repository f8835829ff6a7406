// Attention over KV pages.
//
// A query's positions are cut at multiples of kSpanTokens. Each span is computed alone and then
// folded into the result, in order. Prefill folds as it goes; a step with too few rows to keep the
// threads busy spreads the spans over them and folds afterwards. The bits are the same.
#include "engine/fused/cpu/operators.h"
#include "engine/kernels/partial_attention.h"

namespace hearth {
namespace {

// Rows whose queries go through a span together, while it is in the L2 cache.
constexpr int kBlockRows = 12;

// With fewer tasks than this for each thread, some would wait for the last.
constexpr int kTasksPerThread = 8;

// Some rows of one sequence.
struct Block {
  const KvSequence* sequence;
  int first_row;
  int rows;
};

class PagedAttention final : public Operator, private plan::Attention {
 public:
  explicit PagedAttention(const Attention& attention) : Attention(attention) {}

  size_t ScratchBytes(const StepSetup& setup) const override {
    const size_t threads = setup.threads->threads();
    const size_t spans = CeilDiv(cross ? setup.cross_length : setup.context_length, kSpanTokens);
    return BlockListBytes(setup) +
           threads * kTasksPerThread * spans * kBlockRows * group * PartialBytes();
  }

  void Run(const Step& step) const override {
    auto* blocks = reinterpret_cast<Block*>(step.scratch);
    int block_count = 0;
    int most_spans = 0;
    int most_rows = 0;
    for (const SequenceRows& rows : step.sequences) {
      for (int done = 0; done < rows.count; done += kBlockRows) {
        const Block block{cross ? rows.cross_kv : rows.sequence, rows.first_row + done,
                          std::min(kBlockRows, rows.count - done)};
        most_spans = std::max(most_spans, EndSpan(step, block) - FirstSpan(step, block));
        most_rows = std::max(most_rows, block.rows);
        blocks[block_count++] = block;
      }
    }
    if (stores) StoreRows(step);
    if (cross) CopyQueries(step);

    // A job is a block and a KV head. Later blocks see more positions, so they go first.
    const int jobs = block_count * kv_heads;
    const auto block_of = [&](int job) { return blocks[block_count - 1 - job % block_count]; };
    const auto head_of = [&](int job) { return job / block_count; };
    const auto partials = [&](size_t slot) {
      return Partials{
          step.scratch + BlockListBytes(step) + slot * most_rows * group * PartialBytes(),
          value_size};
    };
    const int threads = step.threads->threads();
    const bool spread = threads > 1 && most_spans > 1 && jobs < threads * kTasksPerThread;
    if (spread) {
      step.threads->For(jobs * most_spans, [&](int task, int /*thread*/) {
        const Block block = block_of(task / most_spans);
        const int span = FirstSpan(step, block) + task % most_spans;
        if (span >= EndSpan(step, block)) return;
        AttendSpan(step, block, head_of(task / most_spans), span, partials(task));
      });
    }
    step.threads->For(jobs, [&](int job, int thread) {
      const Block block = block_of(job);
      const int first = FirstSpan(step, block);
      const Partials result = partials(spread ? job * most_spans : 2 * thread);
      for (int span = first; span < EndSpan(step, block); ++span) {
        const Partials part =
            span == first ? result
                          : partials(spread ? job * most_spans + span - first : 2 * thread + 1);
        if (!spread) AttendSpan(step, block, head_of(job), span, part);
        if (span != first) result.Fold(part, block.rows * group);
      }
      Finish(step, block, head_of(job), result);
    });
  }

 private:
  size_t PartialBytes() const { return Partials::QueryBytes(value_size); }

  static size_t BlockListBytes(const StepSetup& setup) {
    return RoundUp(setup.most_rows[0] * sizeof(Block), kCacheLineBytes);
  }

  int FirstVisible(int position) const {
    return window == 0 ? 0 : std::max(0, position + 1 - window);
  }
  int FirstSpan(const Step& step, const Block& block) const {
    return FirstVisible(step.positions[block.first_row]) / kSpanTokens;
  }
  int EndPosition(const Step& step, const Block& block) const {
    return cross ? block.sequence->size() : step.positions[block.first_row] + block.rows;
  }
  int EndSpan(const Step& step, const Block& block) const {
    return CeilDiv(EndPosition(step, block), kSpanTokens);
  }

  std::byte* Slab(const Step& step, const KvSequence& sequence, int page, int head) const {
    return sequence.page(page, page_kind) + layer.SlabOffset(step.kv_type, head);
  }

  void StoreRows(const Step& step) const {
    step.threads->For(kv_heads, [&](int head, int /*thread*/) {
      for (const SequenceRows& rows : step.sequences) {
        for (int row = rows.first_row; row < rows.first_row + rows.count; ++row) {
          const int position = step.positions[row];
          step.kernels->StoreKv(layer.Slab(step.kv_type), step.Row(key, row) + head * head_size,
                                step.Row(value, row) + head * value_size, position % kPageTokens,
                                Slab(step, *rows.sequence, position / kPageTokens, head));
        }
      }
    });
  }

  void CopyQueries(const Step& step) const {
    for (const SequenceRows& rows : step.sequences) {
      float* to = rows.cross_queries.empty() ? nullptr : rows.cross_queries[cross_index];
      for (int row = rows.first_row; to != nullptr && row < rows.first_row + rows.count; ++row) {
        for (int head = 0; head < kv_heads; ++head) {
          const float* from = step.Row(query, row) + head * group * head_size;
          to = std::transform(from, from + head_size, to, [&](float x) { return x * scale; });
        }
      }
    }
  }

  // A query that sees nothing of the span gets a sum of zero.
  void AttendSpan(const Step& step, const Block& block, int head, int span,
                  const Partials& partials) const {
    const int start = span * kSpanTokens;
    AttentionTile tile{.layout = layer.Slab(step.kv_type), .scale = scale, .softcap = softcap};
    const int pages = std::min(kSpanPages, CeilDiv(EndPosition(step, block) - start, kPageTokens));
    const int behind = std::max(0, FirstVisible(step.positions[block.first_row]) - start);
    for (int page = behind / kPageTokens; page < pages; ++page) {
      tile.slabs[page] = Slab(step, *block.sequence, span * kSpanPages + page, head);
    }
    for (int index = 0; index < block.rows * group; ++index) {
      const int row = block.first_row + index / group;
      const int position = cross ? block.sequence->size() - 1 : step.positions[row];
      const int query_head = head * group + index % group;
      const AttentionTile::Query one{
          step.Row(query, row) + query_head * head_size,
          std::max(0, FirstVisible(position) - start),
          std::min(kSpanTokens, position + 1 - start),
          partials.Output(index),
          &partials.Totals(index),
          slopes.empty() ? 0 : slopes[query_head],
          position - start,
          biases.empty() ? nullptr : &biases[size_t{1} * query_head * distances],
          distances - 1};
      if (one.begin >= one.end) {
        one.partial->sum = 0;
        continue;
      }
      tile.queries[tile.count++] = one;
      if (tile.count < kTileQueries) continue;
      step.kernels->Attend(tile);
      tile.count = 0;
    }
    if (tile.count > 0) step.kernels->Attend(tile);
  }

  void Finish(const Step& step, const Block& block, int head, const Partials& results) const {
    for (int index = 0; index < block.rows * group; ++index) {
      const int query_head = head * group + index % group;
      results.Finish(index, sinks.empty() ? nullptr : &sinks[query_head],
                     step.Row(out, block.first_row + index / group) + query_head * value_size);
    }
  }
};

}  // namespace

CpuOperator Lower(const plan::Attention& attention) {
  return std::make_unique<PagedAttention>(attention);
}

}  // namespace hearth
