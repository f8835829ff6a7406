#include "converter/lift/heads.h"

#include <algorithm>

#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"

namespace hearth {
namespace {

// Whether each stretch of `group` heads is one head, repeated.
bool Repeats(const Tensor& heads, int64_t group) {
  const int64_t size = Extent(heads.shape(), 1);
  const int64_t* codes = heads.data<int64_t>();
  for (int64_t head = 0; head < heads.dim(0); ++head) {
    if (!std::equal(codes + head * size, codes + (head + 1) * size,
                    codes + head / group * group * size))
      return false;
  }
  return heads.dim(0) % group == 0;
}

// Checks that `past` positions of an input come first and the step's tokens after, in order.
Result<ValueId> ReadFresh(Tracer& tracer, const Tensor& heads, int64_t group, int64_t past) {
  HEARTH_REQUIRE(heads.dim(1) == past + tracer.step().tokens,
                 "it does not attend to each earlier token once");
  std::vector<int64_t> fresh;
  for (int64_t at = 0; at < heads.size(); ++at) {
    const int64_t code = heads.data<int64_t>()[at], position = at / heads.dim(2) % heads.dim(1);
    const Label label = Label::Of(code);
    const bool in_place =
        position < past ? code > 0 && label.token == position && label.source != kNone &&
                              label.source == Label::Of(heads.Int(at % heads.dim(2))).source &&
                              tracer.graph().values[label.source].is_input
                        : label.token == position - past;
    HEARTH_REQUIRE(in_place, "its keys or values are not a past followed by the step's tokens");
    if (position >= past && at / Extent(heads.shape(), 1) % group == 0) fresh.push_back(code);
  }
  const Shape shape = {std::ssize(fresh)};
  return tracer.rows().Read({Tensor::Of(shape, std::move(fresh))});
}

}  // namespace

Result<Tensor> AsHeads(const Tracer& tracer, const Tensor& labels, const Shape& like) {
  HEARTH_REQUIRE(labels.rank() >= 2 && labels.size() > 0, "it does not multiply matrices");
  const Shape matrix = Dimensions(labels.shape(), labels.rank() - 2);
  HEARTH_ASSIGN(const Tensor all, Expand(tracer.call(), labels,
                                         Join(Dimensions(like, 0, std::ssize(like) - 2), matrix)));
  return Reshape(all, Join({-1}, matrix));
}

Result<View> EmitAttention(Tracer& tracer, const Scores& scores, const View& values,
                           bool keeps_past) {
  const Tensor& keys = scores.keys;
  HEARTH_REQUIRE(Dimensions(values.labels.shape(), 0, 2) == Dimensions(keys.shape(), 0, 2),
                 "its keys and values differ in number");
  const Shape shape = {scores.queries.dim(0), scores.queries.dim(1), values.labels.dim(2)};
  int64_t group = keys.dim(0);
  while (!Repeats(keys, group) || !Repeats(values.labels, group)) --group;
  const int64_t past = keeps_past ? 0 : tracer.step().past;
  HEARTH_ASSIGN(const ValueId q, ReadFresh(tracer, scores.queries, 1, 0));
  HEARTH_ASSIGN(const ValueId k, ReadFresh(tracer, keys, group, past));
  HEARTH_ASSIGN(const ValueId v, ReadFresh(tracer, values.labels, group, past));
  HEARTH_REQUIRE(scores.cap.value_or(1) > 0, "its soft cap is not positive");
  const ValueId attended = tracer.rows().Emit(
      op::kPagedAttention, {q, k, v, scores.sinks}, static_cast<int>(shape[0] * shape[2]),
      {{"heads", IntAttribute(scores.queries.dim(0))},
       {"kv_heads", IntAttribute(keys.dim(0) / group)},
       {"scale", FloatAttribute(scores.scale * scores.cap.value_or(1))},
       {"softcap", FloatAttribute(scores.cap.value_or(0))},
       // A placeholder that keeps two attentions apart, until the sliding window is known.
       {"window", IntAttribute(std::ssize(tracer.checks().windows))}});
  tracer.DeferMaskCheck(scores.visibility, attended, shape[0]);
  return View{ViewAlong(attended, shape, 1).labels, values.factor};
}

}  // namespace hearth
