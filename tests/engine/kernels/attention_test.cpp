#include <cmath>
#include <cstring>

#include "tests/engine/kernels/sets_under_test.h"

namespace hearth {
namespace {

constexpr KvType kTypes[] = {KvType::kF32, KvType::kF16, KvType::kQ8, KvType::kQ16};

struct Visible {
  int begin, end;
};

class AttentionTest : public KernelTest {
 protected:
  // Fills a span with keys and values from -1 to 1, over memory that was all NaN.
  void Fill(KvType type, int head_size, int tokens = kSpanTokens) {
    layout_ = {type, head_size};
    slabs_.assign(layout_.bytes() * kSpanPages, std::byte{0xFF});
    keys_ = RandomFloats(tokens * head_size, 1);
    values_ = RandomFloats(tokens * head_size, 1);
    for (int t = 0; t < tokens; ++t) {
      GetParam().StoreKv(layout_, &keys_[t * head_size], &values_[t * head_size], t % kPageTokens,
                         &slabs_[t / kPageTokens * layout_.bytes()]);
    }
  }

  // For each query: its output divided by its sum, then the logarithm of its softmax's total.
  std::vector<float> Attend(std::span<const float> queries, std::span<const Visible> visible,
                            float softcap) {
    const int count = static_cast<int>(visible.size());
    AttentionTile tile{.layout = layout_, .scale = Scale(), .softcap = softcap, .count = count};
    for (int page = 0; page < kSpanPages; ++page)
      tile.slabs[page] = &slabs_[page * layout_.bytes()];
    std::vector<float> out(count * layout_.padded_size(), 7);
    std::vector<PartialAttention> partials(count);
    for (int q = 0; q < count; ++q) {
      tile.queries[q] = {&queries[q * layout_.head_size], visible[q].begin, visible[q].end,
                         &out[q * layout_.padded_size()], &partials[q]};
      tile.queries[q].mask = mask_.empty() ? nullptr : mask_.data();
      tile.queries[q].kept = kept_.empty() ? nullptr : kept_.data();
    }
    GetParam().Attend(tile);
    std::vector<float> results;
    for (int q = 0; q < count; ++q) {
      for (int d = 0; d < layout_.head_size; ++d) {
        results.push_back(tile.queries[q].out[d] / partials[q].sum);
      }
      results.push_back(partials[q].maximum + std::log(partials[q].sum));
    }
    return results;
  }

  std::vector<double> Reference(const float* query, Visible visible, double softcap) const {
    const int size = layout_.head_size;
    std::vector<double> result(size + 1);
    double total = 0;
    for (int t = visible.begin; t < visible.end; ++t) {
      double score = 0;
      for (int d = 0; d < size; ++d) score += double{query[d]} * keys_[t * size + d] * Scale();
      if (!mask_.empty()) score += mask_[t];
      const double weight = std::exp(softcap > 0 ? softcap * std::tanh(score / softcap) : score);
      total += weight;
      for (int d = 0; d < size; ++d) result[d] += weight * values_[t * size + d];
    }
    for (double& x : result) x /= total;
    result[size] = std::log(total);
    return result;
  }

  // A stored element is off by `stored` at most, and a score by that times |query| * scale, which
  // is at most 4. Weights then shift by twice a score's error.
  double Tolerance() const {
    if (layout_.type == KvType::kQ16) {
      // Keys and queries have at least 46000 / sqrt(size) steps, and values 16383. Each weight is
      // off by half a step, and the weights add up to at least 32767 steps.
      const double rounded = 0.5 * std::max(std::sqrt(layout_.head_size) / 46000, 1.0 / 32767);
      return 2 * 4 * 2 * rounded + 0.5 / 16383 + kSpanTokens * 0.5 / 32767;
    }
    const double stored = layout_.type == KvType::kF32   ? 0
                          : layout_.type == KvType::kF16 ? 0x1p-12
                                                         : 0.5 / 127;
    return 2 * 4 * (stored + layout_.head_size * kRoundoff) + stored + kSpanTokens * kRoundoff;
  }

  float Scale() const { return 4.0f / static_cast<float>(layout_.head_size); }

  std::vector<Visible> RandomRanges(int count, int tokens) {
    std::vector<Visible> ranges;
    for (int q = 0; q < count; ++q) {
      const int begin = Uniform(0, 1) * Uniform(0, tokens - 1);
      ranges.push_back({begin, Uniform(0, 1) == 0 ? tokens : Uniform(begin + 1, tokens)});
    }
    return ranges;
  }

  SlabLayout layout_;
  std::vector<std::byte> slabs_;
  std::vector<float> keys_, values_;
  std::vector<float> mask_, kept_;  // Unused if empty.
};

TEST_P(AttentionTest, MatchesTheDefinition) {
  for (const KvType type : kTypes) {
    for (const int size : {1, 6, 16, 40, 80}) {
      for (int count = 1; count <= kTileQueries; ++count) {
        const int tokens = count == 2 ? kSpanTokens : Uniform(1, count * 40);
        Fill(type, size, tokens);
        const std::vector<float> queries = RandomFloats(count * size, 1);
        const std::vector<Visible> visible = RandomRanges(count, tokens);
        const float softcap = count % 3 == 0 ? 0.5f : 0;
        const std::vector<float> results = Attend(queries, visible, softcap);
        for (int q = 0; q < count; ++q) {
          const std::vector<double> expected = Reference(&queries[q * size], visible[q], softcap);
          for (int d = 0; d <= size; ++d) {
            ASSERT_NEAR(results[q * (size + 1) + d], expected[d], Tolerance())
                << Name(type) << ", size " << size << ", query " << q << " of " << count;
          }
        }
      }
    }
  }
}

TEST_P(AttentionTest, AddsAMaskAndReusesAKeptQuery) {
  constexpr int kSize = 40, kTokens = 77;
  for (const KvType type : kTypes) {
    const std::vector<float> query = RandomFloats(kSize, 1);
    kept_.assign(kValuePadding + RoundUp(kSize, kValuePadding), -1);
    for (const Visible visible : {Visible{3, kTokens}, Visible{0, 19}}) {
      Fill(type, kSize, kTokens);
      mask_ = RandomFloats(kTokens, 1);
      mask_[9] = -INFINITY;
      const std::vector<float> results = Attend(query, {&visible, 1}, 0);
      const std::vector<double> expected = Reference(query.data(), visible, 0);
      for (int d = 0; d <= kSize; ++d) ASSERT_NEAR(results[d], expected[d], Tolerance());
    }
  }
}

TEST_P(AttentionTest, GivesAQueryTheSameBitsInAnyTile) {
  constexpr int kSize = 48;
  for (const KvType type : kTypes) {
    Fill(type, kSize);
    for (int count = 2; count <= kTileQueries; ++count) {
      const std::vector<float> queries = RandomFloats(count * kSize, 3);
      const std::vector<Visible> visible = RandomRanges(count, kSpanTokens);
      const std::vector<float> together = Attend(queries, visible, 0);
      for (int q = 0; q < count; ++q) {
        const auto alone = Attend(std::span(queries).subspan(q * kSize), {&visible[q], 1}, 0);
        ASSERT_EQ(std::memcmp(alone.data(), &together[q * (kSize + 1)], alone.size() * 4), 0);
      }
    }
  }
}

TEST_P(AttentionTest, FailsOnlyTheQueriesThatSeeWhatFloat16CannotHold) {
  constexpr int kSize = 20;
  for (const bool in_key : {false, true}) {
    for (const float softcap : {0.0f, 5.0f}) {
      Fill(KvType::kF16, kSize, 3);
      std::vector<float> usual(kSize), huge(kSize);
      huge.back() = -70000;
      GetParam().StoreKv(layout_, in_key ? huge.data() : usual.data(),
                         in_key ? usual.data() : huge.data(), 1, slabs_.data());
      const Visible visible[] = {{0, 1}, {0, 2}, {2, 3}};
      const auto results = Attend(std::vector<float>(size_t{3} * kSize), visible, softcap);
      EXPECT_NEAR(results[0], values_[0], 0x1p-12);
      EXPECT_TRUE(std::isnan(results[kSize + 1]));
      EXPECT_NEAR(results[2 * (kSize + 1)], values_[2 * kSize], 0x1p-12);
    }
  }
}

TEST_P(AttentionTest, IntegersHoldValuesOfAnySize) {
  for (const KvType type : {KvType::kQ8, KvType::kQ16}) {
    for (const float value : {-1e9f, 1e-9f}) {
      Fill(type, 1, 1);
      GetParam().StoreKv(layout_, &value, &value, 0, slabs_.data());
      const Visible visible[] = {{0, 1}};
      EXPECT_NEAR(Attend(std::vector<float>(1), visible, 0)[0] / value, 1, 1e-6);
    }
  }
}

// Equal keys, queries and values give the largest sums that the scales allow.
TEST_P(AttentionTest, IntegerSumsDoNotOverflow) {
  for (const int size : {2, 3, 128, kMaxHeadSize}) {
    for (const int tokens : {1, 3, 4, 5, kSpanTokens}) {
      Fill(KvType::kQ16, size, tokens);
      const std::vector<float> ones(size, 1);
      for (int t = 0; t < tokens; ++t) {
        GetParam().StoreKv(layout_, ones.data(), ones.data(), t % kPageTokens,
                           &slabs_[t / kPageTokens * layout_.bytes()]);
      }
      const Visible visible[] = {{0, tokens}};
      const std::vector<float> results = Attend(ones, visible, 0);
      EXPECT_NEAR(results[0], 1, Tolerance());
      EXPECT_NEAR(results[size], 4 + std::log(tokens), Tolerance());
    }
  }
}

TEST_P(AttentionTest, IntegersFailOnlyTheQueriesThatSeeANan) {
  constexpr int kSize = 20;
  for (const bool in_key : {false, true}) {
    for (const float bad : {NAN, INFINITY}) {
      Fill(KvType::kQ16, kSize, 3);
      std::vector<float> usual(kSize), broken(kSize);
      broken.back() = bad;
      GetParam().StoreKv(layout_, in_key ? broken.data() : usual.data(),
                         in_key ? usual.data() : broken.data(), 1, slabs_.data());
      const Visible visible[] = {{0, 1}, {0, 2}, {2, 3}};
      const auto results = Attend(std::vector<float>(size_t{3} * kSize), visible, 0);
      EXPECT_NEAR(results[0], values_[0], 0x1p-14);
      EXPECT_TRUE(std::isnan(results[kSize + 1]));
      EXPECT_NEAR(results[2 * (kSize + 1)], values_[2 * kSize], 0x1p-14);
    }
  }
}

HEARTH_FOR_EACH_KERNEL_SET(AttentionTest);

}  // namespace
}  // namespace hearth
