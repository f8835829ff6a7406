// The operators with a state of fixed size. Drafts must leave it as if only the right ones had run.
#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

const RigRun kWithDrafts{.step_rows = {1, 4, 7, 42}, .drafts = 3};

TEST(GpuState, Convolution) {
  for (const auto [taps, dilation] : {std::array{1, 1}, {4, 1}, {3, 5}}) {
    SCOPED_TRACE(fmt::format("{} taps, dilation {}", taps, dilation));
    Rig rig;
    int x = rig.Input(70);
    for (const int bias : {rig.Floats({70}), kNone}) {
      x = rig.Node(op::kCausalConv, {x, rig.Floats({taps, 70}), bias}, 70,
                   {{"dilation", Ints({dilation})}});
    }
    rig.Check(x, kWithDrafts);
  }
}

struct RecurrenceCase {
  int query_heads, key_heads, value_heads, key_size, value_size, decay_width, beta_width;
};

TEST(GpuState, LinearAttention) {
  const RecurrenceCase cases[] = {{2, 2, 2, 16, 32, 0, 0},
                                  {2, 2, 4, 16, 40, 4, 4},
                                  {6, 1, 3, 7, 9, 21, 1},
                                  {1, 1, 60, 1, 1, 60, 0}};
  for (const auto [query_heads, key_heads, value_heads, key_size, value_size, decay_width,
                   beta_width] : cases) {
    SCOPED_TRACE(fmt::format("{} value heads", value_heads));
    Rig rig;
    const auto share = [&](int width) {
      if (width == 0) return kNone;
      return rig.Node(op::kActivation, {rig.Input(width)}, width,
                      {{"function", std::string("sigmoid")}});
    };
    // Short keys keep the delta rule stable.
    const int key_width = key_heads * key_size;
    const int keys =
        rig.Node(op::kMul, {rig.Input(key_width), rig.Floats({1}, 0.2f, 1e-9f)}, key_width);
    rig.Check(rig.Node(op::kLinearAttention,
                       {rig.Input(query_heads * key_size), keys,
                        rig.Input(value_heads * value_size), share(decay_width), share(beta_width)},
                       std::max(query_heads, value_heads) * value_size,
                       {{"heads", Ints({query_heads})},
                        {"value_heads", Ints({value_heads})},
                        {"scale", Real(0.5f)}}),
              kWithDrafts);
  }
}

}  // namespace
}  // namespace hearth
