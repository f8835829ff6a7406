#include "converter/calibrate/divergence.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/kernels/kernel_set.h"

namespace hearth {
namespace {

// Returns the logarithm of the softmax's denominator.
double SoftmaxOf(const float* logits, std::vector<float>& probabilities) {
  SupportedKernelSets().front().softmax(logits, static_cast<int>(probabilities.size()),
                                        probabilities.data());
  const auto top = std::ranges::max_element(probabilities);
  return logits[top - probabilities.begin()] - std::log(double{*top});
}

}  // namespace

double TotalDivergence(std::span<const float> expected, std::span<const float> logits, int width,
                       ThreadPool& threads) {
  std::vector<double> rows(logits.size() / width);
  threads.For(static_cast<int>(rows.size()), [&](int row, int /*thread*/) {
    const float* want = &expected[static_cast<size_t>(row) * width];
    const float* got = &logits[static_cast<size_t>(row) * width];
    std::vector<float> probabilities(width);
    const double got_total = SoftmaxOf(got, probabilities);
    const double shift = got_total - SoftmaxOf(want, probabilities);
    double sum = 0;
    for (int at = 0; at < width; ++at) {
      if (probabilities[at] != 0) sum += probabilities[at] * (want[at] - got[at] + shift);
    }
    rows[row] = sum;
  });
  return std::accumulate(rows.begin(), rows.end(), 0.0);
}

}  // namespace hearth
