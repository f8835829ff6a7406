// Chooses among a detector's overlapping boxes.
#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"

namespace hearth {
namespace {

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
};

Box BoxAt(const float* numbers, bool centered) {
  const float a = numbers[0], b = numbers[1], c = numbers[2], d = numbers[3];
  if (centered) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

// Whether the intersection over the union exceeds `threshold`.
bool Overlap(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = height * width;
  return height > 0 && width > 0 && shared / (a.area() + b.area() - shared) > threshold;
}

struct Suppression {
  const OpCall& call;
  int64_t count;  // Of boxes in an image.
  int64_t most;
  float threshold;
  std::optional<double> least_score;
  bool centered;
  int64_t* candidates;  // Room for `count`.

  // Writes the indices of one class's chosen boxes, best first, and returns their number.
  int64_t Choose(const float* boxes, const float* scores, int64_t* chosen) const {
    int64_t* end = candidates;
    for (int64_t index = 0; index < count; ++index) {
      if (least_score ? scores[index] > *least_score : !std::isnan(scores[index])) *end++ = index;
    }
    const auto worse = [&](int64_t a, int64_t b) {
      return scores[a] < scores[b] || (scores[a] == scores[b] && a > b);
    };
    std::make_heap(candidates, end, worse);
    int64_t kept = 0;
    for (; end != candidates && kept < most; --end) {
      if ((end - candidates) % 64 == 0) call.YieldIfDue();
      std::pop_heap(candidates, end, worse);
      const Box box = BoxAt(boxes + 4 * end[-1], centered);
      const auto hides = [&](int64_t index) {
        return Overlap(box, BoxAt(boxes + 4 * index, centered), threshold);
      };
      if (std::none_of(chosen, chosen + kept, hides)) chosen[kept++] = end[-1];
    }
    return kept;
  }
};

Status NonMaxSuppression(OpCall& call) {
  HEARTH_REQUIRE(call.in(0).rank() == 3 && call.in(1).rank() == 3 &&
                     call.in(0).shape() == (Shape{call.in(1).dim(0), call.in(1).dim(2), 4}),
                 "the boxes {} do not fit the scores {}", Describe(call.in(0).shape()),
                 Describe(call.in(1).shape()));
  for (size_t input = 2; input < call.inputs().size(); ++input) {
    if (call.has(input)) HEARTH_TRY(Reshape(call.in(input), {}));
  }
  const auto threshold = static_cast<float>(call.has(3) ? call.in(3).Number() : 0);
  HEARTH_REQUIRE(threshold >= 0 && threshold <= 1, "its iou_threshold, {}, is not from 0 to 1",
                 threshold);
  const int64_t classes = call.in(1).dim(1), count = call.in(1).dim(2);
  const int64_t most = std::clamp<int64_t>(call.has(2) ? call.in(2).Int() : 0, 0, count);
  if (call.dry()) return call.GiveUp();

  const int64_t groups = most > 0 ? call.in(1).dim(0) * classes : 0;
  HEARTH_ASSIGN(const Tensor boxes, Convert(call, call.in(0), ElementType::kFloat32));
  HEARTH_ASSIGN(const Tensor scores, Convert(call, call.in(1), ElementType::kFloat32));
  HEARTH_ASSIGN(const Tensor candidates, call.New(ElementType::kInt64, {count}));
  HEARTH_ASSIGN(const Tensor chosen, call.New(ElementType::kInt64, {groups, most}));
  const Suppression suppression{call,
                                count,
                                most,
                                threshold,
                                call.has(4) ? std::optional(call.in(4).Number()) : std::nullopt,
                                call.node().Int("center_point_box", 0) != 0,
                                candidates.data<int64_t>()};
  int64_t total = 0;
  for (int64_t group = 0; group < groups; ++group) {
    call.YieldIfDue();
    int64_t* found = chosen.data<int64_t>() + total;
    const int64_t kept = suppression.Choose(boxes.data<float>() + group / classes * count * 4,
                                            scores.data<float>() + group * count, found);
    for (int64_t& index : std::span(found, kept)) index += group * count;
    total += kept;
  }
  HEARTH_ASSIGN(const Tensor y, call.New(ElementType::kInt64, {total, 3}));
  int64_t* out = y.data<int64_t>();
  for (const int64_t score : std::span(chosen.data<int64_t>(), total)) {
    *out++ = score / count / classes;
    *out++ = score / count % classes;
    *out++ = score % count;
  }
  return call.Give(y);
}

constexpr OpSpec kBoxOps[] = {
    {"NonMaxSuppression", 10, "F$ F$ I?$ F?$ F?$", 1, "center_point_box=0|1", NonMaxSuppression}};

}  // namespace

std::span<const OpSpec> BoxOps() { return kBoxOps; }

}  // namespace hearth
