#include "engine/tasks/generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "engine/base/memory.h"
#include "engine/state/decoder.h"
#include "engine/tasks/generate/logit_blocks.h"

namespace hearth {
namespace {

constexpr size_t kTopHTokens = 100;  // As in transformers.

// The finalizer of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

double EntropyTerm(double probability) {
  return probability > 0 ? -probability * std::log(probability) : 0;
}

// The index at which the running sum of `weight(index)` passes `target`, which is left as the
// remainder. If rounding keeps the sum short, the last index that has any weight.
template <class Weight>
size_t WalkTo(double& target, size_t begin, size_t end, Weight weight) {
  size_t last = begin;
  for (size_t index = begin; index < end; ++index) {
    const float here = weight(index);
    if (target < here) return index;
    target -= here;
    if (here > 0) last = index;
  }
  target = std::numeric_limits<double>::infinity();
  return last;
}

}  // namespace

Status CheckSamplingOptions(const SamplingOptions& options) {
  const auto refuse = [](std::string_view name, auto value, std::string_view range) {
    return Fail(ErrorCode::kInvalidArgument, "{} is {}, but must be {}", name, value, range);
  };
  if (!std::isfinite(options.temperature) || options.temperature < 0) {
    return refuse("temperature", options.temperature, "finite and at least 0");
  }
  if (options.top_k < 0) return refuse("top_k", options.top_k, "at least 0");
  if (!(options.top_p >= 0 && options.top_p <= 1)) return refuse("top_p", options.top_p, "0 to 1");
  if (!(options.min_p >= 0 && options.min_p <= 1)) return refuse("min_p", options.min_p, "0 to 1");
  if (!std::isfinite(options.repetition_penalty) || options.repetition_penalty <= 0) {
    return refuse("repetition_penalty", options.repetition_penalty, "finite and above 0");
  }
  for (const auto& [name, value] :
       {std::pair("top_h", options.top_h), std::pair("typical_p", options.typical_p),
        std::pair("epsilon_cutoff", options.epsilon_cutoff),
        std::pair("eta_cutoff", options.eta_cutoff)}) {
    if (!(value >= 0 && value <= 1)) return refuse(name, value, "0 to 1");
  }
  return {};
}

double RandomDraw(uint64_t seed, uint64_t position) {
  return static_cast<double>(Mix(Mix(seed) + (position + 1) * 0x9E3779B97F4A7C15) >> 11) * 0x1p-53;
}

int CountCandidates(const SamplingOptions& options) {
  if (options.temperature == 0) return 1;
  return options.top_h > 0 ? static_cast<int>(kTopHTokens) : options.top_k;
}

Result<TokenId> Sampler::Sample(std::span<float> logits, const SamplingOptions& options,
                                double draw) {
  blocks_.resize(CeilDiv(logits.size(), kLogitBlock));
  if (!FindBlockMaxima(logits, blocks_)) {
    return Fail(ErrorCode::kNumerical,
                "the model produced logits that are not finite; if its keys or values pass "
                "float16's range, set kv_type = \"f32\"");
  }
  const auto top_block = std::ranges::max_element(blocks_);
  const float top = *top_block;
  if (options.temperature == 0) {
    size_t id = (top_block - blocks_.begin()) * kLogitBlock;
    while (logits[id] != top) ++id;
    return static_cast<TokenId>(id);
  }

  int top_k = options.top_k;
  if (options.top_h > 0) {
    const int count = CountByEntropy(logits, top, options);
    top_k = top_k == 0 ? count : std::min(top_k, count);
  }
  const bool cuts_later =
      options.typical_p < 1 || options.epsilon_cutoff > 0 || options.eta_cutoff > 0;
  // The likeliest token has weight 1, so min-p is a floor on weights.
  double total = 0;
  if (top_k > 0 && top_k < std::ssize(logits)) {
    total = GatherTopK(logits, top_k, top, options.temperature);
  } else {
    ToWeights(logits, top, options.temperature);
    total = SumBlocks(logits, blocks_);
    if (options.top_p == 1 && options.min_p == 0 && !cuts_later)
      return DrawFromAll(logits, draw * total);
    // All the tokens below this weigh less together than top-p discards.
    const double outside_nucleus = (1 - options.top_p) * total / static_cast<double>(logits.size());
    Gather(logits, std::clamp(static_cast<float>(outside_nucleus), options.min_p, 1.F));
  }
  std::erase_if(candidates_,
                [&](const Candidate& c) { return c.weight < options.min_p || c.weight == 0; });
  if (options.top_p < 1) KeepNucleus(options.top_p * total);
  if (options.typical_p < 1) KeepTypical(options.typical_p);
  if (options.epsilon_cutoff > 0) CutOff(options.epsilon_cutoff);
  if (const double eta = options.eta_cutoff; eta > 0) {
    CutOff(std::min(eta, std::sqrt(eta) * std::exp(-Entropy())));
  }
  return DrawCandidate(draw);
}

float Sampler::KthLargest(size_t k) {
  const auto kth = values_.begin() + static_cast<ptrdiff_t>(k - 1);
  std::nth_element(values_.begin(), kth, values_.end(), std::greater());
  return *kth;
}

// A block's maximum bounds its logits, and its sum bounds its weights.
void Sampler::Gather(std::span<const float> values, float floor) {
  candidates_.clear();
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (blocks_[block] < floor) continue;
    const size_t end = std::min((block + 1) * kLogitBlock, values.size());
    for (size_t id = block * kLogitBlock; id < end; ++id) {
      if (values[id] >= floor) candidates_.push_back({values[id], static_cast<TokenId>(id)});
    }
  }
}

double Sampler::GatherTopK(std::span<const float> logits, size_t k, float top, float temperature) {
  // At least k logits reach the k-th largest maximum of a block.
  values_ = blocks_;
  const float floor = k <= blocks_.size() ? KthLargest(k) : kOmittedLogit;
  // Most blocks may have only omitted logits, which weigh nothing.
  Gather(logits, std::clamp(std::nextafter(kOmittedLogit, 0.0F), floor, top));
  const auto copy_values = [&] {
    values_.resize(candidates_.size());
    std::ranges::transform(candidates_, values_.begin(), &Candidate::weight);
  };
  copy_values();
  // Ties with it stay, as in transformers.
  const float kth = KthLargest(std::min(k, values_.size()));
  std::erase_if(candidates_, [&](const Candidate& c) { return c.weight < kth; });
  copy_values();
  ToWeights(values_, top, temperature);
  double total = 0;
  for (size_t i = 0; i < values_.size(); ++i) total += candidates_[i].weight = values_[i];
  return total;
}

// Keeps the fewest likeliest candidates that weigh `mass`, found by halving: linear, unlike a sort.
void Sampler::KeepNucleus(double mass) {
  ranked_ = candidates_;
  auto low = ranked_.begin();
  for (auto high = ranked_.end(); high - low > 1;) {
    const auto middle = low + (high - low) / 2;
    std::nth_element(low, middle, high);
    double upper_half = 0;
    for (auto it = low; it != middle; ++it) upper_half += it->weight;
    if (upper_half >= mass) {
      high = middle;
    } else {
      mass -= upper_half;
      low = middle;
    }
  }
  std::erase_if(candidates_, [last = *low](const Candidate& c) { return last < c; });
}

// Top-h keeps the likeliest tokens while their terms of the entropy stay within its share of it.
int Sampler::CountByEntropy(std::span<const float> logits, float top,
                            const SamplingOptions& options) {
  GatherTopK(logits, std::min(kTopHTokens, logits.size()), top, options.temperature);
  std::sort(candidates_.begin(), candidates_.end());
  candidates_.resize(std::min(kTopHTokens, candidates_.size()));
  const double total = TotalWeight(), most = options.top_h * Entropy();
  double entropy = 0;
  int count = 0;
  for (const Candidate& candidate : candidates_) {
    entropy += EntropyTerm(candidate.weight / total);
    if (entropy > most) break;
    ++count;
  }
  return std::max(count, 1);
}

// Keeps the fewest candidates that have this probability together, of those whose surprisal is
// nearest to the entropy.
void Sampler::KeepTypical(float mass) {
  const double total = TotalWeight(), typical = std::log(total) - Entropy();
  const auto distance = [&](const Candidate& c) {
    return static_cast<float>(std::abs(std::log(double{c.weight}) - typical));
  };
  // The negated distance stands for the weight, so that the most typical sort first.
  ranked_.clear();
  for (size_t at = 0; at < candidates_.size(); ++at) {
    ranked_.push_back({-distance(candidates_[at]), static_cast<TokenId>(at)});
  }
  std::sort(ranked_.begin(), ranked_.end());
  size_t last = 0;
  for (double kept = 0; last + 1 < ranked_.size(); ++last) {
    kept += candidates_[ranked_[last].id].weight;
    if (kept >= mass * total) break;
  }
  std::erase_if(candidates_,
                [&](const Candidate& c) { return -distance(c) < ranked_[last].weight; });
}

// Drops the candidates below this probability, but never the likeliest.
void Sampler::CutOff(double probability) {
  const double likeliest = std::min_element(candidates_.begin(), candidates_.end())->weight;
  const double floor = std::min(probability * TotalWeight(), likeliest);
  std::erase_if(candidates_, [&](const Candidate& c) { return c.weight < floor; });
}

double Sampler::TotalWeight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

double Sampler::Entropy() const {
  const double total = TotalWeight();
  double entropy = 0;
  for (const Candidate& candidate : candidates_) entropy += EntropyTerm(candidate.weight / total);
  return entropy;
}

TokenId Sampler::DrawCandidate(double draw) const {
  double target = draw * TotalWeight();
  const auto weight = [&](size_t index) { return candidates_[index].weight; };
  return candidates_[WalkTo(target, 0, candidates_.size(), weight)].id;
}

TokenId Sampler::DrawFromAll(std::span<const float> weights, double target) const {
  const size_t begin =
      kLogitBlock * WalkTo(target, 0, blocks_.size(), [&](size_t i) { return blocks_[i]; });
  const size_t end = std::min(begin + kLogitBlock, weights.size());
  return static_cast<TokenId>(WalkTo(target, begin, end, [&](size_t i) { return weights[i]; }));
}

}  // namespace hearth
