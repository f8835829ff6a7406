#include "engine/tasks/generate/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "engine/tasks/generate/logit_processor.h"
#include "tests/support/results.h"

namespace hearth {
namespace {

using Logits = std::vector<float>;
using Shares = std::vector<double>;

constexpr int kDraws = 2000;
// Evenly spaced draws miss a share by less than one draw. Weights are good to 3e-6, which the total
// doubles, and their float arguments and sums add less than as much again.
constexpr double kTolerance = 1.0 / kDraws + 12e-6;

Result<TokenId> Sample(Sampler& sampler, Logits logits, const SamplingOptions& options,
                       const std::vector<TokenId>& seen, double draw) {
  LogitProcessor({}, options.repetition_penalty, {}, {}).Apply(seen, logits);
  return sampler.Sample(logits, options, draw);
}

Shares SampledShares(const Logits& logits, const SamplingOptions& options,
                     const std::vector<TokenId>& seen = {}) {
  Sampler sampler;
  Shares shares(logits.size());
  for (int i = 0; i < kDraws; ++i) {
    shares.at(Must(Sample(sampler, logits, options, seen, (i + 0.5) / kDraws))) += 1.0 / kDraws;
  }
  return shares;
}

void ExpectShares(const Shares& actual, const Shares& expected) {
  for (size_t id = 0; id < expected.size(); ++id) {
    ASSERT_NEAR(actual[id], expected[id], expected[id] == 0 ? 0 : kTolerance) << "token " << id;
  }
}

// The definitions, by a full sort in double precision.
Shares DefinedShares(const Logits& logits, const SamplingOptions& options) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](auto a, auto b) { return logits[a] > logits[b]; });
  Shares shares(logits.size());
  const auto normalize = [&] {
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (double& share : shares) share /= total;
  };
  const bool has_top_k = options.top_k > 0 && options.top_k < std::ssize(logits);
  const float kth = logits[has_top_k ? order[options.top_k - 1] : order.back()];
  for (const size_t id : order) {
    if (logits[id] >= kth) shares[id] = std::exp(double{logits[id]} / options.temperature);
  }
  normalize();
  const double floor = options.min_p * shares[order[0]];
  double likelier = 0;
  for (const size_t id : order) {
    const bool outside = (options.top_p < 1 && likelier >= options.top_p) || shares[id] < floor;
    likelier += shares[id];
    if (outside) shares[id] = 0;
  }
  normalize();
  return shares;
}

TEST(SamplerTest, GivesTheSharesWorkedOutFromTheDefinitions) {
  const Logits logits = {std::log(1.F), std::log(4.F), std::log(2.F), std::log(3.F)};
  ExpectShares(SampledShares(logits, {1}), {0.1, 0.4, 0.2, 0.3});
  ExpectShares(SampledShares(logits, {0.5}), {1. / 30, 16. / 30, 4. / 30, 9. / 30});
  ExpectShares(SampledShares(logits, {1, 2}), {0, 4. / 7, 0, 3. / 7});
  ExpectShares(SampledShares(logits, {1, 0, 0.75}), {0, 4. / 9, 2. / 9, 3. / 9});
  ExpectShares(SampledShares(logits, {1, 3, 0.75}), {0, 4. / 7, 0, 3. / 7});  // Of what top-k left.
  ExpectShares(SampledShares(logits, {1, 0, 1, 0.3}), {0, 4. / 9, 2. / 9, 3. / 9});
  ExpectShares(SampledShares(logits, {1, 0, 1, 0, 2}, {1}), {1. / 8, 2. / 8, 2. / 8, 3. / 8});
  ExpectShares(SampledShares({-std::log(2.F), 0}, {1, 0, 1, 0, 2}, {0}), {0.2, 0.8});
  ExpectShares(SampledShares({1, 1, 0, 1}, {1, 2}), {1. / 3, 1. / 3, 0, 1. / 3});
  ExpectShares(SampledShares({1, 1, 1, 1}, {1, 0, 0.5}), {0.5, 0.5, 0, 0});
}

TEST(SamplerTest, AgreesWithAFullSort) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 2);
  const SamplingOptions cases[] = {
      {1},           {0.7, 5},        {1.5, 200},        {1, 9999},
      {0.8, 0, 0.9}, {1, 0, 1, 0.05}, {2, 40, 0.8, 0.1}, {3, 0, 0.5, 0.2}};
  for (const size_t size : {1, 63, 64, 701}) {
    Logits logits(size);
    for (float& logit : logits) logit = normal(random);
    for (const SamplingOptions& options : cases) {
      ExpectShares(SampledShares(logits, options), DefinedShares(logits, options));
    }
  }
}

TEST(SamplerTest, ExtremeOptionsPickTheLikeliest) {
  const SamplingOptions cases[] = {{0},          {1e-44},           {1, 1}, {1, 0, 0}, {1, 5, 0},
                                   {1, 0, 1, 1}, {1, 0, 1, 0, 1e38}};
  for (const SamplingOptions& options : cases) {
    for (const double draw : {0.0, std::nextafter(1.0, 0.0)}) {
      Sampler sampler;
      Logits logits(131, -3e38F);
      logits[129] = -5;
      EXPECT_EQ(Must(Sample(sampler, logits, options, {0, 130}, draw)), 129);
    }
  }
  Logits tied(200, 1);
  tied[70] = tied[150] = 2;
  EXPECT_EQ(Must(Sampler().Sample(tied, {}, 0.9)), 70);
}

TEST(SamplerTest, RefusesALogitThatIsNotFiniteAnywhere) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    for (TokenId id = 0; id < 131; ++id) {
      Logits logits(131);
      logits[id] = bad;
      Sampler sampler;
      const auto token = Sample(sampler, logits, {.repetition_penalty = 2}, {7}, 0);
      ASSERT_TRUE(!token && token.error().code == ErrorCode::kNumerical) << id;
    }
  }
}

TEST(SamplerTest, DrawsAreUniformOverSeedsAndPositions) {
  std::vector<int> counts(100);  // Of the pairs that neighbouring seeds and positions give.
  for (uint64_t i = 0; i < 10'000; ++i) {
    const auto digit = [](double draw) { return static_cast<int>(draw * 10); };
    const uint64_t seed = i / 100 * 2;
    const uint64_t position = i % 100 * 2;
    ++counts.at(10 * digit(RandomDraw(seed, position + 1)) + digit(RandomDraw(seed + 1, position)));
  }
  double chi_square = 0;
  for (const int count : counts) chi_square += (count - 100) * (count - 100) / 100.0;
  EXPECT_LT(chi_square, 148.2);  // The 99.9th percentile for 99 degrees of freedom.
}

}  // namespace
}  // namespace hearth
