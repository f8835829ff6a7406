#include "converter/calibrate/input_moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hearth {
namespace {

// Rows are summed this many at a time, so that a pass over the sums is worth its memory traffic.
constexpr size_t kPendingRows = 384;

// A few tokens, such as a text's first, have activations that would drown all others. A row counts
// with at most this many times the median length.
constexpr float kLongestRow = 4;

}  // namespace

InputMoments::InputMoments(int columns, ThreadPool& threads)
    : columns_(columns), threads_(threads), moments_(RoundUp(columns, kRotatedBlockColumns)) {}

size_t InputMoments::BytesFor(int columns) {
  const size_t padded = RoundUp(columns, kRotatedBlockColumns);
  return padded * (padded + kPendingRows) * sizeof(float);
}

void InputMoments::Add(const ProductInput& input) {
  pending_.reserve(kPendingRows * moments_.size());
  for (int64_t row = 0; row < input.rows; ++row) {
    pending_.insert(pending_.end(), input.row(row), input.row(row) + columns_);
    pending_.resize(RoundUp<size_t>(pending_.size(), moments_.size()));
    if (pending_.size() == kPendingRows * moments_.size()) Flush();
  }
}

void InputMoments::Flush() {
  const size_t size = moments_.size();
  std::vector<float> lengths;
  for (size_t at = 0; at < pending_.size(); at += size) {
    const float* row = &pending_[at];
    const float length = std::sqrt(std::transform_reduce(row, row + size, row, 0.0f));
    // Sorting needs an order, and a row that is not finite says nothing.
    if (!std::isfinite(length)) std::fill_n(&pending_[at], size, 0);
    lengths.push_back(std::isfinite(length) ? length : 0);
  }
  if (lengths.empty()) return;
  std::vector<float> ranked = lengths;
  std::ranges::sort(ranked);
  const float longest = kLongestRow * ranked[ranked.size() / 2];
  for (size_t row = 0; row < lengths.size(); ++row) {
    if (lengths[row] <= longest) continue;
    for (float& x : std::span(pending_).subspan(row * size, size)) x *= longest / lengths[row];
  }
  moments_.AddOuterProducts(pending_, 1, 0, SupportedKernelSets().front(), threads_);
  tokens_ += std::ssize(lengths);
  pending_.clear();
}

InputStatistics InputMoments::Finish() {
  Flush();
  squares_.resize(columns_);
  for (int at = 0; at < columns_; ++at) squares_[at] = moments_[at][at];
  if (!std::isnormal(std::reduce(squares_.begin(), squares_.end()))) return {};
  return {squares_, &moments_, tokens_};
}

}  // namespace hearth
