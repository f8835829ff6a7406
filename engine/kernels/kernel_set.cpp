#include "engine/kernels/kernel_set.h"

#include <string>
#include <vector>

#include "engine/kernels/instruction_sets.h"

namespace hearth {

std::span<const KernelSet> SupportedKernelSets() {
  static const std::vector<KernelSet> sets = [] {
    std::vector<KernelSet> found = VectorKernelSets();
    found.push_back(PortableKernels());
    return found;
  }();
  return sets;
}

Result<const KernelSet*> FindKernelSet(std::string_view name) {
  std::string names;
  for (const KernelSet& set : SupportedKernelSets()) {
    if (name.empty() || name == set.name) return &set;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", set.name);
  }
  return Fail(ErrorCode::kUnsupported, "this CPU has no kernel set \"{}\"; it runs {}", name,
              names);
}

Result<Activation> ParseActivation(std::string_view name) {
  constexpr std::pair<std::string_view, Activation> kNames[] = {
      {"silu", Activation::kSilu},
      {"gelu", Activation::kGelu},
      {"gelu_tanh", Activation::kGeluTanh},
      {"relu", Activation::kRelu},
      {"sigmoid", Activation::kSigmoid},
      {"tanh", Activation::kTanh},
      {"exp", Activation::kExp},
      {"softplus", Activation::kSoftplus},
      {"abs", Activation::kAbs},
      {"sqrt", Activation::kSqrt},
      {"reciprocal", Activation::kReciprocal},
      {"log", Activation::kLog},
  };
  for (const auto& [known, activation] : kNames) {
    if (known == name) return activation;
  }
  return Fail(ErrorCode::kUnsupported, "function {} needs a newer Hearth", name);
}

}  // namespace hearth
