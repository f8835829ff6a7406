#include "tools/run/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/base/log.h"

namespace hearth {
namespace {

constexpr size_t kShownLabels = 5;

struct Guess {
  double probability;
  int64_t row, label;
};

// Some graphs end in their own softmax. Half floats make its sum a little off.
bool AreProbabilities(const Tensor& scores) {
  double sum = 0;
  for (int64_t at = 0; at < scores.size(); ++at) {
    if (scores.Number(at) < 0) return false;
    sum += scores.Number(at);
  }
  return std::abs(sum - 1) < 1e-3;
}

// A classifier has one row of logits, and a detector a row for each box. DETR's last class means
// that the box holds nothing. Detectors without that class score each class alone.
std::vector<Guess> GuessesOf(const ImageInput& image, const Tensor& logits) {
  const int64_t width = logits.dim(-1), labels = std::ssize(image.labels);
  const bool each_alone = image.multi_label || (logits.rank() == 3 && width == labels);
  std::vector<Guess> guesses;
  if (logits.rank() == 2 && AreProbabilities(logits)) {
    for (int64_t label = 0; label < labels; ++label)
      guesses.push_back({logits.Number(label), 0, label});
    return guesses;
  }
  for (int64_t row = 0; row < logits.size() / width; ++row) {
    const auto logit = [&](int64_t label) { return logits.Number(row * width + label); };
    double highest = logit(0), sum = 0;
    for (int64_t label = 0; label < width; ++label) highest = std::max(highest, logit(label));
    for (int64_t label = 0; label < width; ++label) sum += std::exp(logit(label) - highest);
    for (int64_t label = 0; label < labels; ++label) {
      const double probability =
          each_alone ? 1 / (1 + std::exp(-logit(label))) : std::exp(logit(label) - highest) / sum;
      if (!std::isnan(probability)) guesses.push_back({probability, row, label});
    }
  }
  return guesses;
}

}  // namespace

void PrintTopLabels(const ImageInput& image, std::span<const NamedTensor> outputs) {
  const int64_t labels = std::ssize(image.labels);
  const auto scores = std::ranges::find_if(outputs, [&](const NamedTensor& output) {
    const Tensor& x = output.tensor;
    if (x.rank() == 2) return x.shape() == Shape{1, labels};
    return output.name == "logits" && x.rank() == 3 &&
           (x.dim(2) == labels || x.dim(2) == labels + 1);
  });
  if (labels == 0 || scores == outputs.end()) return;
  std::vector<Guess> guesses = GuessesOf(image, scores->tensor);
  std::ranges::stable_sort(guesses, std::greater(), &Guess::probability);
  guesses.resize(std::min(guesses.size(), kShownLabels));
  for (const auto& [probability, row, label] : guesses) {
    fmt::print("{:6.1f}%  {}{}\n", 100 * probability, Printable(image.labels[label]),
               scores->tensor.rank() == 3 ? fmt::format(" (box {})", row) : "");
  }
}

}  // namespace hearth
