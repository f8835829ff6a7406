// Builds a small fused graph of random weights, and compares a GPU's results for it with those of
// the portable kernels.
//
//   Rig rig;
//   rig.Check(rig.Node(op::kSoftmax, {rig.Input(40)}, 40));
//
// The device is lavapipe, unless VK_DRIVER_FILES names another driver.
#pragma once

#include <random>

#include "engine/fused/plan/adapter.h"
#include "engine/gpu/model_context.h"
#include "engine/package/fused_op_names.h"
#include "engine/package/package.h"
#include "tests/support/results.h"
#include "tests/support/temp_dir.h"

namespace hearth {

// `words` are those of test_layer.cpp. Each device is opened once.
gpu::Device& TestDevice(const std::string& words = "floor");

// Bounds on a row's relative error. The first allows for a few hundred roundings in another order.
inline constexpr double kFloatError = 2e-5;
// A GPU divides less exactly, so it may round a few of a row's inputs to the other byte.
inline constexpr double kRoundedError = 2e-3;

// The root mean square of the difference, over that of `expected`. NaNs must be in the same places.
double RelativeError(std::span<const float> actual, std::span<const float> expected);

struct RigRun {
  std::string device = "floor";
  double tolerance = kFloatError;
  KvType kv_type = KvType::kF32;
  // Two sequences of these lengths. The GPU runs them in steps of each of these sizes.
  std::array<int, 2> lengths = {37, 5};
  std::vector<int> step_rows = {1, 42};
  // This many of the first sequence's tokens in each step are drafts, of which the last is wrong.
  int drafts = 0;
  const PackageDescription* adapter = nullptr;  // For the first sequence.
  // The GPU also runs with each of these as the first sequence's StepEntry::candidates.
  std::vector<int> candidates;
  bool may_tie_widely = false;  // Whole rows may then come back.
};

class Rig {
 public:
  static constexpr int kVocabulary = 53, kContext = 1200;
  using Attributes = decltype(NodeInfo::attributes);

  // Each of these returns a value's id.
  int Input(int width);  // Random rows, by token.
  int Input(const std::vector<float>& row_of_each_token, int width);
  int Floats(Shape shape, float mean = 0, float deviation = 1);
  int Matrix(int rows, int columns, std::optional<QuantizedFormat> format = std::nullopt);
  int Node(std::string_view op, std::vector<int> inputs, int width, Attributes attributes = {});
  // Returns the first output. The others have the ids after it.
  int Node(std::string_view op, std::vector<int> inputs, const std::vector<int>& widths,
           Attributes attributes);
  // Joins whole rows.
  int Join(const std::vector<int>& values);
  static constexpr int kTokens = 0;

  // The GPU must match the portable kernels on `result`, with the same bits in steps of any size.
  void Check(int result, const RigRun& run = {});

  // Writes a package of the rig's tensors, and of `description`'s other fields.
  std::unique_ptr<Package> Write(PackageDescription description);
  int TensorOf(int value) const { return graph_.values[value].tensor; }

 private:
  int AddConstant(TensorInfo tensor, std::vector<std::byte> bytes);
  int WidthOf(int value) const { return static_cast<int>(graph_.values[value].shape->back()); }
  std::vector<float> Normal(size_t count, float mean, float deviation);

  TempDir folder_;
  int packages_ = 0;
  std::mt19937 random_{7};
  GraphInfo graph_{.name = "decoder",
                   .values = {{ElementType::kInt32, Shape{kAllRows}}},
                   .inputs = {{Role::kTokens, kTokens, "tokens"}}};
  std::vector<TensorInfo> tensors_;
  std::vector<std::vector<std::byte>> bytes_;
};

inline std::vector<int64_t> Ints(std::initializer_list<int64_t> numbers) { return numbers; }
inline std::vector<float> Real(float number) { return {number}; }

}  // namespace hearth
