// What comes back of a row for which only some candidates are wanted.
#include <cmath>

#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

const std::vector<int> kCounts = {1, 2, 50, gpu::kMostCandidates, gpu::kMostCandidates + 1};

TEST(GpuLogits, HaveTheCandidatesOfRowsOfAnyWidth) {
  for (const char* device : {"floor", "floor discrete"}) {
    for (const int width : {Rig::kVocabulary, 257, 4096, 20'001}) {
      SCOPED_TRACE(fmt::format("{} logits on {}", width, device));
      Rig rig;
      rig.Check(rig.Input(width), {.device = device, .lengths = {9, 5}, .candidates = kCounts});
    }
  }
}

TEST(GpuLogits, HaveTiesAndWhatIsNotFinite) {
  constexpr int kWidth = 9000;
  const auto row = [](float others, std::initializer_list<float> few) {
    std::vector<float> logits(kWidth);
    for (int at = 0; at < kWidth; ++at) logits[at] = others * static_cast<float>(1 + at);
    for (int at = kWidth - 1; const float each : few) logits[std::exchange(at, at - 1024)] = each;
    return logits;
  };
  for (const std::vector<float>& logits :
       {row(0, {}), row(0, {1}), row(-1, {}), row(-1, {0.0F, -0.0F}), row(1e-9F, {3, 3, 3, 3, 3}),
        row(1, {NAN, -INFINITY, INFINITY, -NAN})}) {
    SCOPED_TRACE(fmt::format("from {} to {}", logits.front(), logits.back()));
    Rig rig;
    rig.Check(rig.Input(logits, kWidth),
              {.lengths = {2, 1}, .candidates = kCounts, .may_tie_widely = logits[0] == 0});
  }
}

}  // namespace
}  // namespace hearth
