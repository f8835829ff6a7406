#include "converter/lift/sliding_windows.h"

#include <algorithm>

#include "converter/lift/mask_horizon.h"
#include "converter/lift/score_biases.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// The work of checking every position grows with the square of their number. kAlwaysChecked takes
// milliseconds, and kMostChecked about a minute.
constexpr int64_t kAlwaysChecked = 1024;
constexpr int64_t kMostChecked = 1 << 16;
// The size of one probe's mask.
constexpr int64_t kProbeElements = 1 << 21;
constexpr int64_t kFewRows = 3;
// A probe visits every node. Each of the first lengths gets a probe, up to so many visits in all.
constexpr int64_t kNodeVisits = 1 << 15;

// Marks in `hidden`, which is [query, key], what the mask hides. Adds it to `biases` if it also
// changes the scores that it shows.
template <class T>
Status ApplyMask(const Tensor& x, Mask::Kind kind, const Shape& plane, int64_t keys,
                 std::span<uint8_t> hidden, std::vector<Tensor>& biases) {
  const T* numbers = x.data<T>();
  const int64_t size = Extent(plane, 0);
  const auto is_set = [&](double number) {
    return kind == Mask::kAdded ? number <= kHiddenScore : number != 0;
  };
  const auto is_bias = [&](double number) { return number != 0 && !is_set(number); };
  HEARTH_REQUIRE(std::equal(numbers + size, numbers + x.size(), numbers,
                            [&](double a, double b) { return is_set(a) == is_set(b); }),
                 "its mask differs between heads");
  if (kind == Mask::kAdded && std::any_of(numbers, numbers + x.size(), is_bias))
    biases.push_back(x.WithShape(Join({x.size() / size}, plane)));
  const Strides strides = BroadcastStrides(plane, plane);
  const bool shows = kind == Mask::kTrueShows;
  for (int64_t at = 0; at < std::ssize(hidden); at += keys, numbers += strides[0]) {
    for (int64_t key = 0, step = strides[1]; key < keys; ++key) {
      hidden[at + key] |= is_set(numbers[key * step]) != shows ? 1 : 0;
    }
  }
  return {};
}

// The keys that a query sees must be its own and those just before it.
Result<SeenKeys> CountVisible(const Visibility& visibility, const Probe& probe, ProbeStep step) {
  const int64_t keys =
      visibility.keys == kNone ? step.total() : probe[visibility.keys].dim(visibility.keys_axis);
  const int64_t first = step.total() - keys;
  std::vector<uint8_t> hidden(step.tokens * keys);
  std::vector<Tensor> biases;
  for (const Mask& mask : visibility.masks) {
    const Tensor& x = probe[mask.value];
    const Shape shape = Join(Shape(std::max(2 - x.rank(), 0), 1), x.shape());
    const Shape plane = Dimensions(shape, std::ssize(shape) - 2);
    HEARTH_REQUIRE(x.size() > 0 && Broadcast(plane, {step.tokens, keys}).value_or(Shape()) ==
                                       Shape({step.tokens, keys}),
                   "its mask {} does not fit its scores", Describe(x.shape()));
    HEARTH_TRY(VisitHeld(x.type(), [&]<class T>(T) {
      return ApplyMask<T>(x, mask.kind, plane, keys, hidden, biases);
    }));
  }
  std::vector<int64_t> counts(step.tokens);
  for (int64_t query = 0; query < step.tokens; ++query) {
    int64_t count = 0;
    for (int64_t key = keys; key-- > 0;) {
      const int64_t behind = step.past + query - (first + key);
      if (hidden[query * keys + key] != 0 || (visibility.causal && behind < 0) ||
          (visibility.window > 0 && behind >= visibility.window)) {
        continue;
      }
      HEARTH_REQUIRE(behind >= 0, "it is not causal");
      HEARTH_REQUIRE(behind == count++,
                     "the keys that it sees are not a window that ends at the query");
    }
    counts[query] = count;
  }
  return SeenKeys{std::move(counts), keys, std::move(biases)};
}

// The first step ends at the end of the context, and so reveals the sliding window.
std::vector<ProbeStep> StepsToCheck(const Prober& prober, const MaskHorizon& horizon,
                                    int64_t context) {
  const DecoderInputs& inputs = prober.inputs();
  std::vector<ProbeStep> steps;
  for (const int64_t end : {context, context * 5 / 7 + 1, context / 3 + 1, kFewRows}) {
    steps.push_back(inputs.MaskedStepEndingAt(std::min(end, context), kFewRows));
  }
  const int64_t checked = std::min(context, std::max(horizon.positions, kAlwaysChecked));
  for (int64_t end = inputs.has_past() ? checked : 0; end > 0; end = steps.back().past) {
    steps.push_back(inputs.MaskedStepEndingAt(end, kProbeElements / end));
  }
  // A mask may also depend on the total length.
  std::set<int64_t> ends = horizon.lengths;
  for (int64_t end = 1; end <= kNodeVisits / std::ssize(prober.graph().nodes); ++end) {
    ends.insert(end);
  }
  for (const int64_t end : ends) {
    if (end > 0 && end < context) steps.push_back(inputs.MaskedStepEndingAt(end, 1));
  }
  return steps;
}

struct Sight {
  int64_t window;
  ScoreBias bias;
};

// The first step that is checked sets `sights`, by each attention's output.
Lifted<void> CheckStep(const DeferredChecks& checks, const Probe& probe, ProbeStep step,
                       std::map<ValueId, Sight>& sights) {
  for (const auto& [id, uniform] : checks.uniform) {
    if (UniformValue(probe[id]) != uniform.number)
      return Obstacle(*uniform.reader, "one of its inputs changes with the length of the text");
  }
  // Layers mostly share their masks.
  std::map<std::vector<int64_t>, SeenKeys> counted;
  std::map<std::pair<const SeenKeys*, int64_t>, ScoreBias> checked;
  for (const auto& [reader, visibility, attended, heads] : checks.windows) {
    std::vector<int64_t> key = {
        visibility.causal ? 1 : 0, visibility.window,
        visibility.keys == kNone ? 0 : probe[visibility.keys].dim(visibility.keys_axis)};
    for (const Mask& mask : visibility.masks) {
      const Tensor& x = probe[mask.value];
      key.insert(key.end(), {mask.kind, reinterpret_cast<intptr_t>(x.data()), x.size()});
    }
    if (!counted.contains(key)) {
      Result<SeenKeys> seen = CountVisible(visibility, probe, step);
      if (!seen) return Obstacle(*reader, seen.error().message);
      counted[key] = std::move(*seen);
    }
    const SeenKeys& seen = counted[key];
    const bool is_first = !sights.contains(attended);
    auto& [window, bias] = sights.try_emplace(attended, Sight{seen.counts.back()}).first->second;
    for (int64_t query = 0; query < step.tokens; ++query) {
      if (window > 0 && seen.counts[query] == std::min(window, step.past + query + 1)) continue;
      return Obstacle(*reader, "the keys that it sees are not a window that slides");
    }
    const auto known = checked.find({&seen, heads});
    if (known != checked.end() && is_first) bias = known->second;
    if (known != checked.end() && bias == known->second) continue;
    const Status fits = is_first ? ScoreBias::Find(seen, heads).map([&own = bias](ScoreBias found) {
      own = std::move(found);
    })
                                 : bias.Check(seen);
    if (!fits) return Obstacle(*reader, fits.error().message);
    checked[{&seen, heads}] = bias;
  }
  return {};
}

}  // namespace

Lifted<int> FindSlidingWindows(Prober& prober, const DeferredChecks& checks, int context,
                               Graph& lifted) {
  std::vector<ValueId> masks, shapes;
  for (const auto& check : checks.windows) {
    for (const Mask& mask : check.visibility.masks) masks.push_back(mask.value);
    shapes.push_back(check.visibility.keys);
  }
  const MaskHorizon horizon = FindMaskHorizon(prober, masks, context);
  if (horizon.positions > kMostChecked) context = kMostChecked;
  std::vector<ProbeStep> steps = StepsToCheck(prober, horizon, context);
  for (const auto& [id, uniform] : checks.uniform) masks.push_back(id);
  // Without masks, the attributes alone define the sliding window, so one step is enough.
  if (masks.empty() && std::ranges::count(shapes, kNone) == std::ssize(shapes)) steps.resize(1);
  std::map<ValueId, Sight> sights;
  for (const ProbeStep step : steps) {
    const Lifted<void> checked = prober.Run(step, masks, shapes).and_then([&](const Probe& probe) {
      return CheckStep(checks, probe, step, sights);
    });
    if (!checked) return tl::unexpected(checked.error());
  }
  for (Node& node : lifted.nodes) {
    if (node.op != op::kPagedAttention) continue;
    const auto& [window, bias] = sights.at(node.outputs[0]);
    node.attributes["window"] = IntAttribute(window < context ? window : 0);
    bias.AddTo(node, lifted);
  }
  return context;
}

}  // namespace hearth
