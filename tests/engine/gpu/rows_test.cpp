// The operators that work on each row alone.
#include <gmock/gmock.h>

#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

TEST(GpuRows, Arithmetic) {
  for (const auto name : {op::kAdd, op::kSub, op::kMul, op::kDiv, op::kMax, op::kMin, op::kLess,
                          op::kEqual, op::kKeep}) {
    SCOPED_TRACE(name);
    Rig rig;
    const int x = rig.Input(300), few = rig.Input({0, 1, NAN, -2, 1, -0.0f, 1}, 300);
    rig.Check(rig.Join({rig.Node(name, {x, rig.Input(300)}, 300),
                        rig.Node(name, {few, rig.Input({1, -2, NAN}, 300)}, 300),
                        rig.Node(name, {x, rig.Input(20)}, 300),
                        rig.Node(name, {x, rig.Input(5)}, 300, {{"spread", Ints({6})}}),
                        rig.Node(name, {x, rig.Floats({1})}, 300),
                        rig.Node(name, {x, rig.Floats({150})}, 300)}));
  }
}

TEST(GpuRows, Activations) {
  for (const std::string function : {"silu", "gelu", "gelu_tanh", "relu", "sigmoid", "tanh", "exp",
                                     "log", "softplus", "abs", "sqrt", "reciprocal"}) {
    SCOPED_TRACE(function);
    const Rig::Attributes attributes = {{"function", function}};
    // Each size has rows of its own, so that large values hide no error in small ones.
    for (const float size : {0.01f, 1.0f, 15.0f}) {
      Rig rig;
      const int x = rig.Node(op::kMul, {rig.Input(200), rig.Floats({1}, size, 1e-9f)}, 200);
      rig.Check(rig.Join({rig.Node(op::kActivation, {x}, 200, attributes),
                          rig.Node(op::kActivation, {x, rig.Input(200)}, 200, attributes)}),
                {.lengths = {3, 1}, .step_rows = {4}});
    }
  }
}

TEST(GpuRows, WorkgroupsShareAWideRow) {
  Rig rig;
  const int x = rig.Node(op::kAdd, {rig.Input(9001), rig.Floats({9001})}, 9001);
  rig.Check(rig.Node(op::kActivation, {x}, 9001, {{"function", std::string("tanh")}}),
            {.lengths = {3, 1}, .step_rows = {1, 4}});
}

TEST(GpuRows, AProductComputesItsActivation) {
  Rig rig;
  const int x = rig.Input(64);
  const int gate =
      rig.Node(op::kLinear, {x, rig.Matrix(300, 64), rig.Matrix(300, 64)}, {300, 300}, {});
  const int hidden =
      rig.Node(op::kActivation, {gate, gate + 1}, 300, {{"function", std::string("gelu")}});
  rig.Check(rig.Join({rig.Node(op::kLinear, {hidden, rig.Matrix(60, 300)}, 60), hidden}));
}

TEST(GpuRows, Norms) {
  for (const auto [size, parts] : {std::array{60, 1}, {7, 11}, {256, 3}, {700, 2}}) {
    for (const int centered : {0, 1}) {
      SCOPED_TRACE(fmt::format("{} parts of {}, centered {}", parts, size, centered));
      Rig rig;
      rig.Check(rig.Node(
          op::kNorm,
          {rig.Input(size * parts), rig.Floats({size}), centered != 0 ? rig.Floats({size}) : kNone},
          size * parts, {{"epsilon", Real(0.01f)}, {"centered", Ints({centered})}}));
    }
  }
}

TEST(GpuRows, ANormThatOverflowsIsNoNumber) {
  Rig rig;
  rig.Check(rig.Node(op::kNorm, {rig.Input({1e30f}, 60), rig.Floats({60})}, 60,
                     {{"epsilon", Real(0)}, {"centered", Ints({0})}}));
}

TEST(GpuRows, Positions) {
  for (const auto [pairs, interleaved, short_rows] :
       {std::array{10, 0, 0}, {10, 1, 20}, {3, 0, 20}, {3, 1, 0}}) {
    Rig rig;
    const Shape table = {Rig::kContext + short_rows, pairs};
    const int rotated =
        rig.Node(op::kRotary, {rig.Input(140), rig.Floats(table), rig.Floats(table)}, 140,
                 {{"head_size", Ints({20})},
                  {"interleaved", Ints({interleaved})},
                  {"short_rows", Ints({short_rows})}});
    rig.Check(rig.Join({rotated, rig.Node(op::kPositionRows, {rig.Floats(table)}, pairs,
                                          {{"short_rows", Ints({short_rows})}})}));
  }
}

TEST(GpuRows, Columns) {
  Rig rig;
  const int x = rig.Input(300), y = rig.Input(9);
  rig.Check(rig.Join(
      {rig.Node(op::kColumns, {x}, 130, {{"first", Ints({17})}, {"count", Ints({130})}}),
       rig.Node(op::kPick, {y}, 4, {{"runs", Ints({0, 5, 4, -1})}}),
       rig.Node(op::kPick, {x, y}, 8, {{"runs", Ints({1, 2, 3, -1, 0, 0, 0, 1, 0, 295, 5, 1})}})}));
}

TEST(GpuRows, Routing) {
  for (const auto [size, groups] : {std::array{60, 1}, {5, 13}, {300, 2}}) {
    SCOPED_TRACE(fmt::format("{} groups of {}", groups, size));
    Rig rig;
    const int width = size * groups, x = rig.Input(width);
    const Rig::Attributes grouped = {{"groups", Ints({groups})}};
    const auto with = [&](const char* name, int64_t value) {
      Rig::Attributes more = grouped;
      more[name] = Ints({value});
      return more;
    };
    const int top = rig.Node(op::kTopK, {x}, 3 * groups, with("k", 3));
    const int ties = rig.Input({1, -0.0f, 1, 0, -2, -1, 0}, width);
    const int strays = rig.Input({-1, 2, 1000, 2, NAN, 0, 1.5f}, 3 * groups);
    // Indices are larger than the rest, and would hide its errors.
    rig.Check(rig.Join({top, rig.Node(op::kTopK, {ties}, width, with("k", size))}),
              {.tolerance = 0});
    rig.Check(rig.Node(op::kSoftmax, {x}, width, grouped));
    rig.Check(rig.Join(
        {rig.Node(op::kSum, {x}, groups, grouped),
         rig.Node(op::kTake, {x, top}, 3 * groups, grouped),
         rig.Node(op::kTake, {x, strays}, 3 * groups, grouped),
         rig.Node(op::kMark, {top}, width, with("size", size)),
         rig.Node(op::kMark, {strays, rig.Input(3 * groups)}, width, with("size", size))}));
  }
}

TEST(GpuRows, NamesWhatItCannotTake) {
  Rig rig;
  const int top = rig.Node(op::kTopK, {rig.Input(2000)}, 60, {{"k", Ints({60})}});
  EXPECT_THAT([&] { rig.Check(top); },
              testing::ThrowsMessage<std::runtime_error>(
                  testing::HasSubstr("node n2 (hearth.TopK): it compares more values")));
}

}  // namespace
}  // namespace hearth
