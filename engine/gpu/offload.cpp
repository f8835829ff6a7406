#include "engine/gpu/offload.h"

#include <algorithm>

#include "engine/gpu/attention.h"
#include "engine/gpu/products.h"
#include "engine/gpu/program.h"

namespace hearth::gpu {
namespace {

// The rows that cross at once. It bounds the buffers, whatever the tensors' sizes.
constexpr int kPassRows = 256;
constexpr std::array<TokenId, kPassRows> kNoTokens{};

using PassBody = FunctionRef<void(int64_t first, int count)>;

// One pass of a program over many rows, a few at a time.
struct RowLoop {
  uint32_t pass;
  int64_t rows;
  PassBody before, after;
};

int CountAt(const RowLoop& loop, int64_t first) {
  return static_cast<int>(std::min<int64_t>(kPassRows, loop.rows - first));
}

Status RunLoops(ModelContext& context, Program& program, std::span<const RowLoop> loops,
                FunctionRef<void()> add_pages) {
  const auto describe = [&](const RowLoop& loop, int64_t first, int count) {
    program.tables().Clear();
    program.tables().AddSequence(std::span(kNoTokens).first(count), static_cast<int>(first), 0);
    add_pages();
    StepShape shape = program.tables().Shape();
    shape.pass = loop.pass;
    return shape;
  };
  std::optional<uint64_t> work = 0;
  for (const RowLoop& loop : loops) {
    for (int64_t first = 0; work && first < loop.rows; first += kPassRows) {
      const auto more = program.KnownWork(describe(loop, first, CountAt(loop, first)));
      work = more ? std::optional(*work + *more) : std::nullopt;
    }
  }
  describe(loops[0], 0, kPassRows);
  HEARTH_TRY(program.Commit());  // At its largest.
  const auto run = [&]() -> Status {
    for (const RowLoop& loop : loops) {
      for (int64_t first = 0; first < loop.rows; first += kPassRows) {
        const int count = CountAt(loop, first);
        const StepShape shape = describe(loop, first, count);
        HEARTH_TRY(program.Commit());
        loop.before(first, count);
        HEARTH_TRY(program.Run(shape));
        loop.after(first, count);
      }
    }
    return {};
  };
  return context.device().Do(run, work);
}

}  // namespace

Status OffloadProduct(ModelContext& context, const Package& package, const Weights& weights,
                      std::span<const float> bias, const float* input, int64_t rows, float* out) {
  DeviceRows source{}, result{};
  const auto lower = [&](Builder& builder) {
    source = builder.TakeRows(kUpload, {}, weights.columns);
    result = builder.TakeRows(kDownload, {}, weights.rows);
    AddProduct(builder, {}, source, {{{&weights, result, bias}}}, /*refines=*/false);
  };
  HEARTH_ASSIGN(Program program, Program::Create(context, &package, {kPassRows, 0}, lower));
  const auto upload = [&](int64_t first, int count) {
    std::copy_n(input + first * source.width, size_t{source.width} * count, program.Mapped(source));
  };
  const auto download = [&](int64_t first, int count) {
    std::copy_n(program.Mapped(result), size_t{result.width} * count, out + first * result.width);
  };
  return RunLoops(context, program, {{{0, rows, upload, download}}}, [] {});
}

Status OffloadAttention(ModelContext& context, const OffloadedAttention& attention) {
  enum : uint32_t { kStore, kAttend };
  const SlabLayout slab{attention.may_round ? KvType::kQ16 : KvType::kF32, attention.head_size,
                        attention.value_size};
  const KvLayer layer = DescribeLayer(kCrossPages, slab, attention.heads, 0);
  const size_t page_bytes = attention.heads * slab.bytes();
  Address pages = 0;
  DeviceRows keys{}, values{}, result{};
  const auto lower = [&](Builder& builder) {
    pages = builder.Take(kValues, page_bytes * CeilDiv(attention.keys, kPageTokens));
    keys = builder.TakeRows(kUpload, {}, attention.heads * attention.head_size);
    values = builder.TakeRows(kUpload, {}, attention.heads * attention.value_size);
    result = builder.TakeRows(kDownload, {}, values.width);
    builder.AddRowOp({}, kStoreKvOp, StoreKvOp{keys, values, layer});
    builder.SetPass(kAttend);
    // The queries then come in through the keys' rows.
    AddAttention(
        builder,
        {.queries = keys, .layer = layer, .group = 1, .splits = 1, .scale = attention.scale},
        result, /*sinks=*/0);
  };
  HEARTH_ASSIGN(Program program, Program::Create(context, nullptr, {kPassRows, 0}, lower));
  const auto each_row = [&](const DeviceRows& rows, int64_t first, int count, const auto& visit) {
    for (int row = 0; row < count; ++row)
      visit(static_cast<int>(first + row), program.Mapped(rows) + size_t{rows.stride} * row);
  };
  const auto upload_kv = [&](int64_t first, int count) {
    // Attention reads the rest of the last page too, so the last position fills it.
    const auto within = [&](int position) { return std::min(position, attention.keys - 1); };
    each_row(keys, first, count, [&](int at, float* row) { attention.key(within(at), row); });
    each_row(values, first, count, [&](int at, float* row) { attention.value(within(at), row); });
  };
  const auto upload = [&](int64_t first, int count) {
    each_row(keys, first, count, attention.query);
  };
  const auto download = [&](int64_t first, int count) {
    each_row(result, first, count, attention.write);
  };
  const auto nothing = [](int64_t, int) {};
  const RowLoop loops[] = {{kStore, RoundUp(attention.keys, kPageTokens), upload_kv, nothing},
                           {kAttend, attention.queries, upload, download}};
  return RunLoops(context, program, loops, [&] {
    program.tables().AddPages(kCrossPages, attention.keys,
                              [&](int page) { return pages + page * page_bytes; });
  });
}

}  // namespace hearth::gpu
