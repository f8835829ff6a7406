#include "converter/network/calibrate_network.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "converter/network/graph_editor.h"
#include "converter/network/network.h"
#include "converter/network/node_kinds.h"
#include "converter/passes/source_program.h"
#include "engine/generic/generic_run.h"
#include "engine/kernels/kernel_set.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

// Every sample widens the ranges. Only the first ones judge a choice of convolutions, and fewer
// still rank them, which takes a run for each.
constexpr size_t kJudgingSamples = 32;
constexpr size_t kRankingSamples = 4;

using NamedTensors = std::vector<NamedTensor>;
using Convolutions = std::set<ValueId>;  // By their outputs.

// A channel's gain is the root of its ratio to the largest channel. The whole ratio would leave no
// room for inputs beyond the samples, and make the weights that undo the gains too unequal.
constexpr float kMostGain = 16;
// Fewer pixels than this say too little about one channel's range.
constexpr int64_t kFewestPixelsForGains = 1024;

using Range = std::array<float, 2>;

Range Joined(const Range& a, const Range& b) {
  return {std::min(a[0], b[0]), std::max(a[1], b[1])};
}

Range Whole(const std::vector<Range>& ranges) {
  return std::accumulate(ranges.begin(), ranges.end(), Range{}, Joined);
}

// How a value is rounded: each channel is multiplied by its gain first, if there are any.
struct Quantizer {
  std::vector<float> gains;
  Rounding rounding;
};

// Unset for a value that was only zero, or not finite.
std::optional<Quantizer> QuantizerFor(const std::vector<Range>& channels) {
  const auto magnitude = [](const Range& range) { return std::max(-range[0], range[1]); };
  const float largest = magnitude(Whole(channels));
  if (!std::isnormal(largest)) return std::nullopt;
  Quantizer quantizer;
  Range whole{};
  for (const Range& range : channels) {
    const float gain = std::min(kMostGain, std::sqrt(largest / magnitude(range)));
    if (channels.size() > 1) quantizer.gains.push_back(gain);
    whole = Joined(whole, {range[0] * gain, range[1] * gain});
  }
  const float scale = (whole[1] - whole[0]) / 255;
  if (!std::isnormal(scale)) return std::nullopt;
  quantizer.rounding = {scale, static_cast<int>(std::nearbyint(-whole[0] / scale))};
  return quantizer;
}

// Symmetric, with a scale for each output, after dividing by the gains of the input's channels.
// Returns the codes and the scales.
std::array<Constant, 2> QuantizeWeights(const Constant& weights, const ConvGeometry& geometry,
                                        std::span<const float> gains) {
  std::vector<float> floats = weights.Floats();
  for (int64_t kernel = 0; kernel < geometry.outputs * geometry.group_channels && !gains.empty();
       ++kernel) {
    const int64_t group = kernel / geometry.group_channels / (geometry.outputs / geometry.groups);
    for (float& weight : std::span(floats).subspan(kernel * geometry.taps(), geometry.taps()))
      weight /= gains[group * geometry.group_channels + kernel % geometry.group_channels];
  }
  const int64_t outputs = weights.shape[0], depth = weights.size() / outputs;
  std::vector<int8_t> codes(floats.size());
  std::vector<float> scales(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    const auto row = std::span(floats).subspan(output * depth, depth);
    for (const float weight : row)
      scales[output] = std::max(scales[output], std::abs(weight) / 127);
    if (!std::isnormal(scales[output])) continue;
    std::ranges::transform(row, &codes[output * depth], [scale = scales[output]](float weight) {
      return ConvertElement<int8_t>(std::nearbyint(weight / scale));
    });
  }
  std::array result = {Constant::Of(ElementType::kInt8, weights.shape, std::move(codes)),
                       Constant::Of(ElementType::kFloat32, {outputs}, std::move(scales))};
  result[0].name = weights.name;
  return result;
}

class Calibrator {
 public:
  Calibrator(Graph& graph, const OperatorSet& operators, const OpContext& context,
             WeightCache& cache, NetworkCalibration& calibration)
      : graph_(graph),
        operators_(operators),
        context_(context),
        fastest_{&SupportedKernelSets().front(), context.threads, context.memory},
        cache_(cache),
        calibration_(calibration) {}

  Status Run() {
    FindConvolutions();
    if (all_.empty()) return {};
    HEARTH_TRY(RunFloats());
    AddWeights();
    HEARTH_ASSIGN(const Convolutions chosen, Choose());
    calibration_.convolutions = static_cast<int>(all_.size());
    for (const Node& node : graph_.nodes) {
      if (all_.contains(node.Output(0)) && !chosen.contains(node.outputs[0]))
        calibration_.kept_float.push_back(node.name);
    }
    return InsertRounding(graph_, chosen);
  }

 private:
  struct QuantizedWeights {
    ValueId codes, scales, dequantized;
  };

  struct Seen {
    std::vector<Range> ranges;  // One for each channel of a balanced value.
    int64_t pixels = 0;
  };

  void FindConvolutions() {
    const std::vector<bool> live = LiveNodes(graph_);
    std::set<ValueId> read_otherwise;
    for (size_t index = 0; index < live.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (!live[index]) continue;
      const Value* weights = node.op == "Conv" ? &graph_.values[node.inputs[1]] : nullptr;
      if (weights != nullptr && weights->constant && weights->constant->shape.size() == 4 &&
          HeldAs(weights->type) == ElementType::kFloat32 &&
          ConvGeometry::Of(node, weights->constant->shape)) {
        all_.insert(node.outputs[0]);
        balanced_.insert(node.inputs[0]);
        continue;
      }
      read_otherwise.insert(node.inputs.begin(), node.inputs.end());
      // Rounding moves up past these, or joins them, and gains would prevent that.
      if (MovesElements(node) || node.op == "Concat" || node.op == "Pad" ||
          node.op.ends_with("Pool") || node.op == "ReduceMean")
        read_otherwise.insert(node.outputs.begin(), node.outputs.end());
    }
    read_otherwise.insert(graph_.inputs.begin(), graph_.inputs.end());
    std::erase_if(balanced_, [&](ValueId id) { return read_otherwise.contains(id); });
  }

  // Every trial gets the same values for its weights, so that the cache has them packed.
  void AddWeights() {
    GraphEditor editor(graph_);
    std::map<std::pair<ValueId, ValueId>, QuantizedWeights> made;  // By weights and balanced input.
    for (const Node& node : graph_.nodes) {
      if (!all_.contains(node.Output(0)) || !quantizers_.contains(node.inputs[0])) continue;
      const std::vector<float>& gains = quantizers_.at(node.inputs[0]).gains;
      const auto [entry, is_new] =
          made.try_emplace({node.inputs[1], gains.empty() ? kNone : node.inputs[0]});
      if (is_new) {
        const Constant& weights = *editor.ConstantOf(node.inputs[1]);
        const auto [codes, scales] =
            QuantizeWeights(weights, *ConvGeometry::Of(node, weights.shape), gains);
        entry->second = {editor.AddConstant(std::make_shared<const Constant>(codes)),
                         editor.AddConstant(std::make_shared<const Constant>(scales)),
                         editor.AddValue(ElementType::kFloat32, node.inputs[1])};
      }
      weights_[node.outputs[0]] = entry->second;
    }
  }

  // The values between a convolution and its activation or residual sum stay float, since they
  // exist only in registers.
  std::set<ValueId> InputsOf(const Convolutions& chosen) const {
    std::set<ValueId> inputs;
    for (const Node& node : graph_.nodes) {
      if (chosen.contains(node.Output(0))) inputs.insert(node.inputs[0]);
    }
    return inputs;
  }

  Status InsertRounding(Graph& graph, const Convolutions& chosen) const {
    const std::set<ValueId> rounded = InputsOf(chosen);
    std::map<ValueId, ValueId> defined;
    GraphEditor editor(graph);
    const auto round = [&](const Node& reader, ValueId id) {
      if (!rounded.contains(id) || !quantizers_.contains(id)) return id;
      if (defined.contains(id)) return defined[id];
      const auto& [gains, rounding] = quantizers_.at(id);
      ValueId x = id;
      if (!gains.empty()) {
        const auto factors = std::make_shared<const Constant>(
            Constant::Of(ElementType::kFloat32, {std::ssize(gains), 1, 1}, gains));
        x = editor.Define(editor.AddValue(ElementType::kFloat32, id), reader, "Mul",
                          {id, editor.AddConstant(factors)});
      }
      const ValueId scale = editor.AddFloats({rounding.scale}),
                    zero = editor.AddCode(rounding.zero);
      const ValueId codes = editor.Define(editor.AddValue(ElementType::kUint8, id), reader,
                                          "QuantizeLinear", {x, scale, zero});
      return defined[id] = editor.Define(editor.AddValue(ElementType::kFloat32, id), reader,
                                         "DequantizeLinear", {codes, scale, zero});
    };
    return editor.Run([&](const Node& node) {
      const bool is_chosen = chosen.contains(node.Output(0));
      if (all_.contains(node.Output(0)) && !is_chosen) return false;
      Node changed = node;
      for (ValueId& id : changed.inputs) id = round(node, id);
      if (is_chosen) {
        const auto [codes, scales, dequantized] = weights_.at(node.outputs[0]);
        if (editor.Producer(dequantized) == nullptr)
          editor.Define(dequantized, node, "DequantizeLinear", {codes, scales},
                        {{"axis", IntAttribute(0)}});
        changed.inputs[1] = dequantized;
      }
      editor.Add(std::move(changed));
      return true;
    });
  }

  // A compiled copy, in which only the `observed` values have names: their ids.
  Result<Graph> Trial(const Convolutions& chosen, const std::set<ValueId>& observed = {}) const {
    Graph trial = graph_;
    for (ValueId id = 0; id < std::ssize(trial.values); ++id) {
      Value& value = trial.values[id];
      if (!value.is_input) value.name = observed.contains(id) ? std::to_string(id) : "";
    }
    HEARTH_TRY(InsertRounding(trial, chosen));
    HEARTH_TRY(CompileNetwork(trial, operators_, context_, cache_));
    return trial;
  }

  void WidenRange(ValueId id, const Tensor& x) {
    if (HeldAs(x.type()) != ElementType::kFloat32 || x.size() == 0) return;
    const int64_t channels = balanced_.contains(id) && x.rank() == 4 ? x.dim(1) : 1;
    const int64_t plane = channels > 1 ? x.dim(2) * x.dim(3) : x.size();
    auto& [ranges, pixels] = ranges_[id];
    pixels += x.size() / channels;
    ranges.resize(channels);
    for (int64_t at = 0; at < x.size(); at += plane) {
      Range& range = ranges[at / plane % channels];
      range = Joined(range, fastest_.kernels->networks.find_range(x.data<float>() + at, plane));
    }
  }

  Status RunFloats() {
    HEARTH_ASSIGN(const Graph trial, Trial({}, InputsOf(all_)));
    HEARTH_ASSIGN(const GenericProgram program, SourceProgram(trial, operators_, fastest_));
    const ValueObserver observer = [&](const NodeInfo&, const std::string& name, const Tensor& x) {
      if (!name.empty()) WidenRange(std::stoi(name), x);
      return Status();
    };
    for (size_t sample = 0; sample < calibration_.samples; ++sample) {
      HEARTH_ASSIGN(NamedTensors inputs, calibration_.read_sample(graph_, sample));
      for (size_t at = 0; at < inputs.size(); ++at)
        WidenRange(graph_.inputs[at], inputs[at].tensor);
      Result<NamedTensors> outputs = RunGenericProgram(program, fastest_, inputs, observer);
      if (!outputs) return InContext("the graph does not run on a sample", outputs.error());
      if (sample >= kJudgingSamples) continue;
      inputs_.push_back(std::move(inputs));
      expected_.push_back(std::move(*outputs));
    }
    for (auto& [id, seen] : ranges_) {
      if (seen.pixels < kFewestPixelsForGains) seen.ranges = {Whole(seen.ranges)};
      if (auto quantizer = QuantizerFor(seen.ranges)) quantizers_[id] = std::move(*quantizer);
    }
    return {};
  }

  // The worst among the outputs, on the first `samples` samples.
  Result<double> ErrorWith(const Convolutions& chosen, size_t samples) const {
    HEARTH_ASSIGN(const Graph trial, Trial(chosen));
    HEARTH_ASSIGN(const GenericProgram program, SourceProgram(trial, operators_, fastest_));
    double worst = 0;
    for (size_t sample = 0; sample < std::min(samples, inputs_.size()); ++sample) {
      HEARTH_ASSIGN(const NamedTensors outputs,
                    RunGenericProgram(program, fastest_, inputs_[sample]));
      for (size_t at = 0; at < outputs.size(); ++at) {
        const Tensor &actual = outputs[at].tensor, &expected = expected_[sample][at].tensor;
        if (actual.shape() != expected.shape()) return INFINITY;
        worst = std::max(worst, Compare(actual, expected).relative_error);
      }
    }
    return worst;
  }

  Result<Convolutions> Choose() const {
    std::vector<std::pair<double, ValueId>> ranked;
    for (const Node& node : graph_.nodes) {
      if (weights_.contains(node.Output(0))) ranked.emplace_back(0, node.outputs[0]);
    }
    const auto first = [&](size_t count) {
      Convolutions chosen;
      for (const auto& [error, id] : std::span(ranked).first(count)) chosen.insert(id);
      return chosen;
    };
    HEARTH_ASSIGN(const double whole, ErrorWith(first(ranked.size()), kJudgingSamples));
    if (whole <= calibration_.allowed_error) return first(ranked.size());
    for (auto& [error, id] : ranked) {
      HEARTH_ASSIGN(error, ErrorWith({id}, kRankingSamples));
    }
    std::ranges::sort(ranked);
    size_t fits = 0;
    for (size_t too_many = ranked.size(); fits + 1 < too_many;) {
      const size_t middle = std::midpoint(fits, too_many);
      HEARTH_ASSIGN(const double error, ErrorWith(first(middle), kJudgingSamples));
      (error <= calibration_.allowed_error ? fits : too_many) = middle;
    }
    return first(fits);
  }

  Graph& graph_;
  const OperatorSet& operators_;
  const OpContext& context_;
  const OpContext fastest_;
  WeightCache& cache_;
  NetworkCalibration& calibration_;
  Convolutions all_;
  std::set<ValueId> balanced_;  // Only convolutions read these, so their channels may have gains.
  std::map<ValueId, Seen> ranges_;
  std::map<ValueId, Quantizer> quantizers_;
  std::map<ValueId, QuantizedWeights> weights_;  // By the convolution's output.
  std::vector<NamedTensors> inputs_, expected_;
};

}  // namespace

Status CalibrateNetwork(Graph& graph, const OperatorSet& operators, const OpContext& context,
                        WeightCache& cache, NetworkCalibration& calibration) {
  return Calibrator(graph, operators, context, cache, calibration).Run();
}

}  // namespace hearth
