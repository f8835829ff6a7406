#include "engine/generic/ops/recurrent_functions.h"

#include <strings.h>

#include <algorithm>
#include <cmath>
#include <sstream>

namespace hearth {
namespace {

struct NamedFunction {
  const char* name;
  int parameters;  // 1 for alpha, and 2 for beta too.
  // With the defaults of the operator of that name.
  RecurrentFunction function;
};

constexpr NamedFunction kFunctions[] = {
    {"Relu", 0, {nullptr, Activation::kRelu}},
    {"Sigmoid", 0, {nullptr, Activation::kSigmoid}},
    {"Softplus", 0, {nullptr, Activation::kSoftplus}},
    {"Tanh", 0, {nullptr, Activation::kTanh}},
    {"Softsign", 0, {[](double x, double, double) { return x / (1 + std::abs(x)); }}},
    {"Elu", 1, {[](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, {}, 1}},
    {"LeakyRelu", 1, {[](double x, double a, double) { return x < 0 ? a * x : x; }, {}, 0.01f}},
    {"ThresholdedRelu", 1, {[](double x, double a, double) { return x > a ? x : 0; }, {}, 1}},
    {"Affine", 2, {[](double x, double a, double b) { return a * x + b; }, {}, 1, 0}},
    {"HardSigmoid",
     2,
     {[](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
      {},
      0.2f,
      0.5f}},
    {"ScaledTanh",
     2,
     {[](double x, double a, double b) { return a * std::tanh(b * x); }, {}, 1, 1}},
};

// Each function that has the parameter takes the next of the list.
void TakeNext(std::span<const float>& list, float& parameter) {
  if (list.empty()) return;
  parameter = list.front();
  list = list.subspan(1);
}

}  // namespace

Result<Tensor> RecurrentFunction::Apply(const OpCall& call, const Tensor& x) const {
  if (kernel) return Activate(call, x, *kernel);
  return MapFloats(call, x, [this](double value) { return formula(value, alpha, beta); });
}

Result<std::vector<std::vector<RecurrentFunction>>> ReadRecurrentFunctions(const NodeInfo& node,
                                                                           std::string_view usual,
                                                                           int directions) {
  const size_t each = std::ranges::count(usual, ',') + 1;
  auto alphas = node.Floats("activation_alpha"), betas = node.Floats("activation_beta");
  std::vector<std::vector<RecurrentFunction>> functions;
  std::istringstream names{std::string(node.Text("activations", usual))};
  for (std::string name; std::getline(names, name, ',');) {
    const auto* found = std::ranges::find_if(kFunctions, [&](const NamedFunction& known) {
      return strcasecmp(known.name, name.c_str()) == 0;
    });
    if (found == std::end(kFunctions)) {
      return Fail(ErrorCode::kUnsupported, "{}, of its activations, is not implemented", name);
    }
    if (functions.empty() || functions.back().size() == each) functions.emplace_back();
    RecurrentFunction& function = functions.back().emplace_back(found->function);
    if (found->parameters > 0) TakeNext(alphas, function.alpha);
    if (found->parameters > 1) TakeNext(betas, function.beta);
  }
  HEARTH_REQUIRE(!functions.empty() && functions.size() <= 2 && functions.back().size() == each,
                 "its activations must name {} for each direction", each);
  if (std::ssize(functions) < directions) functions.push_back(functions.front());
  return functions;
}

}  // namespace hearth
