// Attention that is spelled out, from the product of queries and keys to that with the values.
#include "converter/lift/heads.h"
#include "converter/lift/sliding_windows.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

Result<float> ScalarAt(Tracer& tracer, size_t input) {
  HEARTH_ASSIGN(const Tensor scalar, tracer.ConstantAt(input));
  HEARTH_REQUIRE(scalar.size() == 1, "its input {} is not one number", input);
  return *scalar.data<float>();
}

Status Scale(Tracer& tracer, Scores& scores, size_t other) {
  HEARTH_ASSIGN(const float factor, ScalarAt(tracer, other));
  const bool divides = tracer.node().op == "Div";
  HEARTH_REQUIRE(scores.visibility.masks.empty() && (!divides || other == 1),
                 "it scales scores that have a mask");
  float& scale = scores.cap ? *scores.cap : scores.scale;
  scale = divides ? scale / factor : scale * factor;
  return {};
}

Status AddMask(const Tracer& tracer, Scores& scores, Mask::Kind kind, size_t input) {
  HEARTH_REQUIRE(!tracer.IsData(input), "its mask depends on the text");
  scores.visibility.masks.push_back({kind, tracer.node().inputs[input]});
  return {};
}

Status CheckHides(Tracer& tracer, size_t input) {
  HEARTH_ASSIGN(const float floor, ScalarAt(tracer, input));
  HEARTH_REQUIRE(floor <= kHiddenScore, "it puts {} in place of scores", floor);
  return {};
}

Status BeforeSoftmax(Tracer& tracer, Scores& scores, size_t at) {
  const Node& node = tracer.node();
  if (node.op == "Mul" || node.op == "Div") return Scale(tracer, scores, 1 - at);
  if (node.op == "Add") return AddMask(tracer, scores, Mask::kAdded, 1 - at);
  if (node.op == "Max" && node.inputs.size() == 2) return CheckHides(tracer, 1 - at);
  if (node.op == "Where") {
    HEARTH_TRY(CheckHides(tracer, 3 - at));
    return AddMask(tracer, scores, at == 1 ? Mask::kTrueShows : Mask::kTrueHides, 0);
  }
  if (node.op == "Tanh" && !scores.cap && scores.visibility.masks.empty()) {
    scores.cap = 1;
    return {};
  }
  const int64_t axis = node.Int("axis", node.opset < 13 ? 1 : -1);
  HEARTH_REQUIRE(
      node.op == "Softmax" && (axis == -1 || axis + 1 == std::ssize(tracer.OutputShape())),
      "the fused path cannot do this to attention's scores");
  scores.normalized = true;
  scores.visibility.keys = node.inputs[0];
  return {};
}

Status Weigh(Tracer& tracer, const Scores& scores) {
  HEARTH_ASSIGN(View values, tracer.ViewAt(1));
  HEARTH_ASSIGN(values.labels, AsHeads(tracer, values.labels, tracer.OutputShape()));
  HEARTH_ASSIGN(const View out, EmitAttention(tracer, scores, values, /*keeps_past=*/false));
  return tracer.Give(View{out.labels.WithShape(tracer.OutputShape()), out.factor});
}

}  // namespace

Status LiftScores(Tracer& tracer) {
  const std::string& op = tracer.node().op;
  size_t at = tracer.node().inputs.size() - 1;
  while (tracer.ScoresAt(at) == nullptr) --at;
  Scores scores = *tracer.ScoresAt(at);
  if (op == "MatMul" && at == 0 && scores.normalized && !scores.tested)
    return Weigh(tracer, scores);

  const Shape& before = tracer.Probed(at).shape();
  const Shape& after = tracer.OutputShape();
  HEARTH_REQUIRE(after.size() >= 2 && Extent(after, 0) == Extent(before, 0) &&
                     std::equal(after.end() - 2, after.end(), before.end() - 2) && !scores.tested,
                 "the fused path cannot do this to attention's scores");
  const bool casts =
      (op == "Cast" && IsFloat(static_cast<ElementType>(tracer.node().Int("to", 0)))) ||
      (op == "CastLike" && at == 0 && IsFloat(tracer.Probed(1).type()));
  if (casts || op == "Identity" || op == "Dropout" || op == "Reshape")
    return tracer.Give(std::move(scores));
  if (!scores.normalized) {
    HEARTH_TRY(BeforeSoftmax(tracer, scores, at));
    return tracer.Give(std::move(scores));
  }
  // PyTorch zeroes the rows that see no key. A causal query always sees its own key.
  scores.tested = op == "IsNaN";
  const Scores* test = tracer.ScoresAt(0);
  HEARTH_REQUIRE(scores.tested || (op == "Where" && at == 2 && test != nullptr && test->tested),
                 "the fused path cannot do this to attention's weights");
  return tracer.Give(std::move(scores));
}

}  // namespace hearth
