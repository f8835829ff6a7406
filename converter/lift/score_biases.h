// The biases that the fused path can add to attention's scores. They depend only on the head, and
// on how far a key is behind its query. What all of a query's scores gain alike does not matter.
#pragma once

#include <vector>

#include "converter/graph/graph.h"

namespace hearth {

// What the queries of a probed step see.
struct SeenKeys {
  std::vector<int64_t> counts;  // For each query: how many keys it sees.
  int64_t keys;
  std::vector<Tensor> biases;  // Each is [head, query, key], where an axis of 1 repeats.
};

class ScoreBias {
 public:
  // From the step's last query, which should see as many keys as any.
  static Result<ScoreBias> Find(const SeenKeys& seen, int64_t heads);

  Status Check(const SeenKeys& seen) const;
  // Gives the bias, if it is not zero, to an attention of `lifted`.
  void AddTo(Node& attention, Graph& lifted) const;

  bool operator==(const ScoreBias&) const = default;

 private:
  double At(int64_t head, int64_t behind) const;

  // For each head, ALiBi's: a score loses this for each position that its key is behind.
  std::vector<double> slopes_;
  // In their place if not empty, as for T5: by distance, a bias for each head. The last repeats.
  std::vector<std::vector<double>> table_;
};

}  // namespace hearth
