#include <cmath>

#include "engine/kernels/kernel_set.h"
#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

struct AttentionCase {
  int kv_heads = 2, group = 2, head_size = 32, value_size = 32;
  int window = 0;
  float softcap = 0;
  bool has_extras = false;  // Sinks, slopes and biases.
};

int Attend(Rig& rig, const AttentionCase& sizes, int keys = kNone, int values = kNone) {
  const auto [kv_heads, group, head_size, value_size, window, softcap, has_extras] = sizes;
  const int heads = kv_heads * group;
  std::vector inputs{rig.Input(heads * head_size),
                     keys != kNone ? keys : rig.Input(kv_heads * head_size),
                     values != kNone ? values : rig.Input(kv_heads * value_size)};
  Rig::Attributes attributes = {{"heads", Ints({heads})},
                                {"kv_heads", Ints({kv_heads})},
                                {"scale", Real(1 / std::sqrt(static_cast<float>(head_size)))},
                                {"softcap", Real(softcap)},
                                {"window", Ints({window})}};
  if (has_extras) {
    inputs.insert(inputs.end(),
                  {rig.Floats({heads}), rig.Floats({heads}, 0.1f, 0.02f), rig.Floats({heads, 9})});
    attributes["distances"] = Ints({9});
  }
  return rig.Node(op::kPagedAttention, inputs, heads * value_size, attributes);
}

// Both sides round to halves or bytes alike, but only the CPU rounds its queries and weights too.
double ToleranceOf(KvType type) {
  return type == KvType::kF32 ? kFloatError : type == KvType::kQ16 ? 5e-4 : kRoundedError;
}

TEST(GpuAttention, ReadsEveryTypeOfPage) {
  for (int index = 0; index < kKvTypes; ++index) {
    const auto type = static_cast<KvType>(index);
    SCOPED_TRACE(Name(type));
    Rig rig;
    rig.Check(Attend(rig, {.kv_heads = 9, .group = 1, .head_size = 13, .value_size = 7}),
              {.tolerance = ToleranceOf(type), .kv_type = type, .lengths = {70, 5}});
  }
}

TEST(GpuAttention, TakesAnyHeads) {
  const AttentionCase cases[] = {
      {.group = 3, .head_size = 72, .value_size = 130},
      {.kv_heads = 1, .group = 19, .head_size = 8, .value_size = 4},
      {.kv_heads = 1, .group = 3, .head_size = kMaxHeadSize, .value_size = kMaxHeadSize}};
  for (const AttentionCase& sizes : cases) {
    SCOPED_TRACE(fmt::format("groups of {}, size {}", sizes.group, sizes.head_size));
    Rig rig;
    rig.Check(Attend(rig, sizes));
  }
}

// The context is long enough for each split to take a second span.
TEST(GpuAttention, FollowsWindowsAndBiases) {
  const AttentionCase cases[] = {{.has_extras = true},
                                 {.window = 1},
                                 {.window = 70, .softcap = 1.5f},
                                 {.window = 530, .has_extras = true}};
  for (AttentionCase sizes : cases) {
    SCOPED_TRACE(fmt::format("window {}", sizes.window));
    sizes.head_size = 8;
    sizes.value_size = 16;
    Rig rig;
    rig.Check(Attend(rig, sizes), {.lengths = {660, 70}, .step_rows = {3, 100}});
  }
}

TEST(GpuAttention, SharesALayer) {
  Rig rig;
  const int keys = rig.Input(64), values = rig.Input(64);
  rig.Check(rig.Join({Attend(rig, {}, keys, values), Attend(rig, {.window = 4}, keys, values),
                      Attend(rig, {.window = 9})}));
}

TEST(GpuAttention, AValuePastHalvesFailsOnlyTheTokensThatSeeIt) {
  Rig rig;
  std::vector<float> values(size_t{64} * Rig::kVocabulary, 1);
  values[size_t{64} * 7] = 1e5f;  // The fifth token of the first sequence.
  rig.Check(Attend(rig, {.window = 6}, kNone, rig.Input(values, 64)),
            {.tolerance = kRoundedError, .kv_type = KvType::kF16});
}

}  // namespace
}  // namespace hearth
