// Single products and attentions, against their formulas, and how work is cut for the device.
#include "engine/gpu/offload.h"

#include <cmath>
#include <numeric>

#include "engine/gpu/program.h"
#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

std::vector<float> Wave(size_t count, float rate) {
  std::vector<float> values(count);
  for (size_t at = 0; at < count; ++at) values[at] = std::sin(rate * static_cast<float>(at));
  return values;
}

TEST(GpuOffload, MultipliesInSeveralPassesAndKeepsItsMemory) {
  constexpr size_t kRows = 300, kOutputs = 21, kColumns = 45;
  Rig rig;
  rig.Matrix(kOutputs, kColumns);
  rig.Floats({kOutputs});
  const auto package = rig.Write({.graphs = {{.name = "none", .kind = GraphKind::kGeneric}}});
  const Weights weights = package->Matrix(0);
  const std::span bias(reinterpret_cast<const float*>(package->Data(1)), kOutputs);
  const std::vector x = Wave(kRows * kColumns, 0.7f);
  std::vector<float> expected, actual(kRows * kOutputs), row(kColumns);
  for (size_t at = 0; at < actual.size(); ++at) {
    weights.ReadRow(static_cast<int>(at % kOutputs), row.data());
    expected.push_back(std::inner_product(row.begin(), row.end(), &x[at / kOutputs * kColumns],
                                          bias[at % kOutputs]));
  }
  gpu::ModelContext context(TestDevice());
  Must(gpu::OffloadProduct(context, *package, weights, bias, x.data(), kRows, actual.data()));
  EXPECT_LE(RelativeError(actual, expected), kFloatError);

  const uint64_t bytes = context.bytes();
  Must(gpu::OffloadProduct(context, *package, weights, bias, x.data(), kRows, actual.data()));
  EXPECT_EQ(context.bytes(), bytes);
  context.Trim();
  EXPECT_EQ(context.bytes(), context.weight_bytes());
}

TEST(GpuOffload, Attends) {
  constexpr int kHeads = 2, kSize = 6, kQueries = 260, kKeys = 290;
  constexpr size_t kWidth = size_t{kHeads} * kSize;
  const std::vector q = Wave(kQueries * kWidth, 0.3f), k = Wave(kKeys * kWidth, 1.1f),
                    v = Wave(kKeys * kWidth, 1.1001f);
  std::vector<float> expected(q.size());
  for (size_t at = 0; at < q.size(); at += kSize) {
    double sum = 0;
    std::array<double, kSize> totals{};
    for (size_t key = at % kWidth; key < k.size(); key += kWidth) {
      const double weight = std::exp(2 * std::inner_product(&q[at], &q[at] + kSize, &k[key], 0.0));
      sum += weight;
      for (int element = 0; element < kSize; ++element)
        totals[element] += weight * v[key + element];
    }
    for (int element = 0; element < kSize; ++element)
      expected[at + element] = static_cast<float>(totals[element] / sum);
  }
  const auto reader = [](const std::vector<float>& rows) {
    return
        [&rows](int position, float* row) { std::copy_n(&rows[position * kWidth], kWidth, row); };
  };
  for (const bool may_round : {false, true}) {
    std::vector<float> actual(q.size());
    const auto write = [&](int position, const float* row) {
      std::copy_n(row, kWidth, &actual[position * kWidth]);
    };
    gpu::ModelContext context(TestDevice());
    Must(gpu::OffloadAttention(context, {kHeads, kSize, kSize, kQueries, kKeys, 2, may_round,
                                         reader(q), reader(k), reader(v), write}));
    // Rounding to 16 bits moves a value by up to 2^-16 of its head's largest.
    EXPECT_LE(RelativeError(actual, expected), may_round ? 4 * kFloatError : kFloatError);
  }
}

TEST(GpuSubmissions, CoverEveryWorkgroupOnceAndStayShort) {
  std::mt19937 random(3);
  constexpr uint64_t kMostWork = 1 << 20;
  std::vector<gpu::Dispatch> dispatches;
  for (uint32_t index = 0; index < 200; ++index) {
    const uint32_t groups = 1 + random() % (index % 9 == 0 ? 200000 : 300);
    dispatches.push_back(
        {{gpu::Shader::kRows, {index}}, {groups, 2, 3}, groups * (random() % 9000)});
  }
  std::vector<uint32_t> covered(dispatches.size());
  for (const gpu::Submission& submission : Must(gpu::CutIntoSubmissions(dispatches, kMostWork))) {
    uint64_t work = 0;
    for (const gpu::Dispatch& piece : submission) {
      uint32_t& done = covered[piece.pipeline.constants[0]];
      EXPECT_EQ(piece.arguments.launch.first_group, done);
      EXPECT_EQ(piece.waits, done == 0);
      EXPECT_LE(piece.groups[0], gpu::kMostGroups);
      done += piece.groups[0];
      work += piece.work;
    }
    EXPECT_LE(work, kMostWork);
  }
  for (size_t index = 0; index < covered.size(); ++index)
    EXPECT_EQ(covered[index], dispatches[index].groups[0]);
}

TEST(GpuPages, AreZeroedAndGoBackWithTheLastOfTheirBuffer) {
  gpu::DevicePages allocator(TestDevice().driver());
  PagePool pool;
  const auto is_zero = [](const KvPage& page) {
    return std::ranges::all_of(std::span(page->data, page->size),
                               [](std::byte byte) { return byte == std::byte{0}; });
  };
  std::vector<KvPage> pages(70);
  for (KvPage& page : pages) {
    page = Must(pool.Allocate(640, &allocator));
    EXPECT_TRUE(is_zero(page));
    std::memset(page->data, 1, page->size);
  }
  EXPECT_EQ(allocator.held_bytes() - allocator.spare_bytes(), pool.used_bytes());
  const uint64_t id = std::exchange(pages[3], nullptr)->id;
  pages[3] = Must(pool.Allocate(640, &allocator));
  EXPECT_EQ(pages[3]->id, id);
  EXPECT_TRUE(is_zero(pages[3]));
  pages.clear();
  EXPECT_EQ(allocator.held_bytes() + pool.used_bytes(), 0);
}

}  // namespace
}  // namespace hearth
