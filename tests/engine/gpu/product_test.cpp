// Products, experts, adapters and tables, in every layout.
#include "tests/engine/gpu/rig.h"

namespace hearth {
namespace {

using Format = std::optional<QuantizedFormat>;

const std::vector<Format> kRoundingFormats = {
    QuantizedFormat::Rotated(4),
    QuantizedFormat::Rotated(8),
    QuantizedFormat{.bits = 4, .group = 32},
    QuantizedFormat{.bits = 4, .group = 128, .zero_points = true},
    QuantizedFormat{.bits = 4, .group = 16, .zero_points = true},
    QuantizedFormat{.bits = 8, .group = 256},
    QuantizedFormat{.bits = 8, .group = 64, .zero_points = true},
    QuantizedFormat{.bits = 8, .group = 16},
};
const std::vector<Format> kResidualFormats = {QuantizedFormat::Rotated(4, /*residuals=*/true),
                                              QuantizedFormat{.bits = 4, .residuals = true}};

std::string NameOf(const Format& format) {
  if (!format) return "floats";
  return fmt::format("{} bits, group {}{}", format->bits, format->group,
                     format->rotated ? ", rotated" : "");
}

// The columns give every kind of last group, and more blocks than a workgroup takes at once.
void CheckProducts(const Format& format, const RigRun& run,
                   const Rig::Attributes& attributes = {}) {
  for (const int columns : {7, 100, 420, 2150}) {
    SCOPED_TRACE(fmt::format("{}, {} columns, on {}", NameOf(format), columns, run.device));
    Rig rig;
    const int x = rig.Input(columns);
    const int first =
        rig.Node(op::kLinear, {x, rig.Matrix(3, columns, format), rig.Matrix(70, columns, format)},
                 {3, 70}, attributes);
    rig.Check(rig.Join({first, first + 1}), run);
  }
}

TEST(GpuProduct, RoundsItsInput) {
  const Rig::Attributes scaled = {{"scale_exponents", Ints({0, -3, 2})}};
  for (const Format& format : kRoundingFormats)
    CheckProducts(format, {.tolerance = kRoundedError, .step_rows = {1, 2, 3, 13, 42}}, scaled);
}

TEST(GpuProduct, UsesWhatTheDeviceHas) {
  EXPECT_EQ(TestDevice("floor").info().dot, gpu::IntegerDot::kNone);
  EXPECT_EQ(TestDevice("mixed").info().dot, gpu::IntegerDot::kMixed);
  EXPECT_EQ(TestDevice("signed discrete").info().dot, gpu::IntegerDot::kSigned);
  if (std::getenv("HEARTH_TEST_COOPERATIVE") != nullptr) {
    EXPECT_TRUE(TestDevice("mixed").info().cooperative);
  }
  for (const char* device : {"mixed", "signed discrete"}) {
    for (const Format& format : kRoundingFormats)
      CheckProducts(format, {.device = device, .tolerance = kRoundedError});
  }
}

TEST(GpuProduct, KeepsFloats) {
  CheckProducts(std::nullopt, {.step_rows = {1, 2, 3, 13, 42}});
  for (const Format& format : kRoundingFormats) {
    if (!format->rotated) CheckProducts(format, {}, {{"float_activations", Ints({0, 1, 1})}});
  }
}

TEST(GpuProduct, TakesPartsOfSeveralFormats) {
  Rig rig;
  const int x = rig.Input(200);
  const int first = rig.Node(op::kLinear,
                             {x, rig.Matrix(40, 200), rig.Matrix(20, 200, kRoundingFormats[0]),
                              rig.Matrix(90, 200, kRoundingFormats[2])},
                             {40, 20, 90}, {});
  rig.Check(rig.Join({first, first + 1, first + 2}), {.tolerance = kRoundedError});
}

TEST(GpuProduct, PassesOnWhatIsNoNumber) {
  for (const Format& format : {Format(), kRoundingFormats[0], kRoundingFormats[2]}) {
    Rig rig;
    std::vector<float> rows(size_t{2} * 64, 0.5f);
    rows[3] = NAN;
    rig.Check(rig.Node(op::kLinear, {rig.Input(rows, 64), rig.Matrix(60, 64, format)}, 60),
              {.tolerance = kRoundedError});
  }
}

TEST(GpuProduct, RefinesItsLargestOutputs) {
  for (const Format& format : kResidualFormats) {
    // The last has more than a workgroup of values in each pile.
    for (const int outputs : {200, 3000, 70000}) {
      SCOPED_TRACE(fmt::format("{}, {} outputs", NameOf(format), outputs));
      const int columns = outputs < 10000 ? 420 : 64;
      Rig rig;
      const int x = rig.Node(op::kSampledRows, {rig.Input(columns)}, columns);
      rig.Check(rig.Node(op::kLinear, {x, rig.Matrix(outputs, columns, format)}, outputs),
                {.tolerance = kRoundedError, .lengths = {2, 1}, .step_rows = {1, 3}});
    }
  }
}

TEST(GpuProduct, AddsEachRowsAdapter) {
  Rig rig;
  const int x = rig.Input(90);
  const int first =
      rig.Node(op::kLinear, {x, rig.Matrix(1100, 90), rig.Matrix(30, 90)}, {1100, 30}, {});
  PackageDescription adapter{.adapter = {{std::string(32, '0')}}};
  for (const auto [value, start, outputs, rank] : {std::array{first, 0, 1100, 3},
                                                   {first, 1001, 70, 40},
                                                   {first + 1, 5, 25, kMaxAdapterRank}}) {
    adapter.adapter->updates.push_back({value, start, rig.TensorOf(rig.Matrix(rank, 90)),
                                        rig.TensorOf(rig.Matrix(outputs, rank))});
  }
  rig.Check(rig.Join({first, first + 1}), {.adapter = &adapter});
}

TEST(GpuEmbed, ReadsEveryLayout) {
  std::vector formats = kRoundingFormats;
  std::ranges::copy(kResidualFormats, std::back_inserter(formats));
  for (const Format& format : formats) {
    for (const int width : {53, 420}) {
      SCOPED_TRACE(fmt::format("{}, width {}", NameOf(format), width));
      Rig rig;
      rig.Check(rig.Node(
          op::kEmbed, {Rig::kTokens, rig.Matrix(60, width, format)}, width,
          {{"ranges", Ints({10, 7, 1, 20, 3, 0, 53, -20, 1})}, {"scale_exponents", Ints({0, 4})}}));
    }
  }
}

TEST(GpuEmbed, LeavesATableInPartsToTheHost) {
  Rig rig;
  rig.Check(rig.Node(op::kEmbed, {Rig::kTokens, rig.Matrix(32, 60), rig.Matrix(21, 60)}, 60));
}

struct ExpertCase {
  int experts;
  bool gated, has_biases;
  float alpha, beta, limit;
  std::vector<Format> formats;  // Taken in turn.
};

TEST(GpuExperts, MixesTheChosenOnes) {
  constexpr int kWidth = 70, kInner = 40, kChosen = 3;
  const ExpertCase cases[] = {
      {2, true, false, 1, 0, 0, {Format()}},
      {9, false, true, 1, 0, 0, {Format()}},
      {140, true, true, 1.7f, 1, 0.8f, {Format()}},
      {5, true, false, 1, 0, 0, {kRoundingFormats[0], kRoundingFormats[1]}}};
  for (const auto& [experts, gated, has_biases, alpha, beta, limit, formats] : cases) {
    SCOPED_TRACE(fmt::format("{} experts", experts));
    Rig rig;
    std::vector<float> choices(50);
    // Some are chosen twice, and some are no expert.
    for (int at = 0; at < 50; ++at) choices[at] = static_cast<float>(at * at % (experts + 2) - 1);
    std::vector inputs{rig.Input(kWidth), rig.Input(kChosen), rig.Input(choices, kChosen)};
    for (const int width : {kInner, gated ? kInner : 0, kWidth})
      inputs.push_back(has_biases && width > 0 ? rig.Floats({experts, width}) : kNone);
    for (int expert = 0; expert < experts; ++expert) {
      const auto format = [&] { return formats[inputs.size() % formats.size()]; };
      inputs.push_back(rig.Matrix(kInner, kWidth, format()));
      if (gated) inputs.push_back(rig.Matrix(kInner, kWidth, format()));
      inputs.push_back(rig.Matrix(kWidth, kInner, format()));
    }
    rig.Check(rig.Node(op::kExperts, inputs, kWidth,
                       {{"function", std::string("silu")},
                        {"gated", Ints({gated})},
                        {"alpha", Real(alpha)},
                        {"beta", Real(beta)},
                        {"limit", Real(limit)}}),
              {.tolerance = formats[0] ? kRoundedError : kFloatError, .step_rows = {1, 5, 42}});
  }
}

}  // namespace
}  // namespace hearth
