// Chooses a token from a row of logits, as transformers would: temperature, top-h, top-k, top-p,
// min-p, typical-p, then the epsilon and eta cutoffs. LogitProcessor applies the repetition
// penalty.
//
// A sampler holds only working memory, so one serves every generation on a thread. It sorts the
// vocabulary only for typical-p and, once its buffers have grown, does not allocate.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/base/result.h"
#include "engine/base/token.h"
#include "engine/package/generation_defaults.h"

namespace hearth {

Status CheckSamplingOptions(const SamplingOptions& options);

// A random number in [0, 1) that depends only on the arguments, so that batching, speculation and
// cache hits cannot change the number that a token gets.
double RandomDraw(uint64_t seed, uint64_t position);

// How many of a row's largest logits decide what Sample gives. 0 if all do.
int CountCandidates(const SamplingOptions& options);

class Sampler {
 public:
  // Overwrites `logits`. Fails if any logit is not finite.
  Result<TokenId> Sample(std::span<float> logits, const SamplingOptions& options, double draw);

  // Working memory for a caller that must keep a copy of the logits across Sample.
  std::vector<float>& spare_row() { return spare_row_; }

 private:
  struct Candidate {
    float weight;
    TokenId id;

    // Likelier first; a total order, so that ties fall the same way every time.
    bool operator<(const Candidate& other) const {
      return weight != other.weight ? weight > other.weight : id < other.id;
    }
  };

  float KthLargest(size_t k);
  void Gather(std::span<const float> values, float floor);
  double GatherTopK(std::span<const float> logits, size_t k, float top, float temperature);
  void KeepNucleus(double mass);
  int CountByEntropy(std::span<const float> logits, float top, const SamplingOptions& options);
  void KeepTypical(float mass);
  void CutOff(double probability);
  double TotalWeight() const;
  double Entropy() const;
  TokenId DrawCandidate(double draw) const;
  TokenId DrawFromAll(std::span<const float> weights, double target) const;

  std::vector<float> blocks_;          // The maximum of each block of the row, or its sum.
  std::vector<Candidate> candidates_;  // Sorted by id.
  std::vector<Candidate> ranked_;
  std::vector<float> values_;
  std::vector<float> spare_row_;
};

}  // namespace hearth
