#include "converter/lift/tracer.h"

#include <algorithm>

#include "converter/lift/token_ids.h"
#include "engine/generic/ops/op_tables.h"
#include "engine/generic/ops/tensor_math.h"
#include "engine/package/fused_op_names.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

LiftFunction FindLift(std::string_view op) {
  for (const LiftTable table :
       {RowwiseLifts(), AttentionLifts(), RoutingLifts(), ElementwiseLifts(), StateLifts()}) {
    for (const auto& [name, lift] : table) {
      if (name == op) return lift;
    }
  }
  return [](Tracer&) -> Status {
    return Fail(ErrorCode::kUnsupported, "the fused path lacks the operator");
  };
}

}  // namespace

Tracer::Tracer(const Prober& prober, ProbeStep step, const Probe& probe, const Probe& other)
    : prober_(prober),
      step_(step),
      probe_(probe),
      other_(other),
      call_(no_node_, prober.context(), {}, false),
      rows_(prober.graph(), static_cast<int>(step.tokens)),
      lost_(probe.size()) {}

std::vector<Problem> Tracer::Run() {
  const Graph& source = prober_.graph();
  for (const ValueId id : source.inputs) {
    if (!prober_.IsData(id) || !probe_[id].present()) continue;
    const Shape& shape = probe_[id].shape();
    // Of the fixed states, only a convolution's is ever moved about, as earlier positions.
    const bool is_fixed = prober_.inputs().IsFixedState(id);
    if (is_fixed && (shape.size() != 3 || shape[2] >= Label::kNoToken)) continue;
    views_[id] = ViewAlong(
        id, shape, probe_[id].rank() - (is_fixed || id == prober_.inputs().tokens() ? 1 : 2));
  }
  std::vector<size_t> last_reader(probe_.size());
  for (size_t index = 0; index < source.nodes.size(); ++index) {
    for (const ValueId id : source.nodes[index].inputs) {
      if (id != kNone) last_reader[id] = index;
    }
  }
  for (size_t index = 0; index < source.nodes.size(); ++index) {
    Visit(index);
    for (const ValueId id : source.nodes[index].inputs) {
      if (id != kNone && last_reader[id] == index) views_.erase(id);
    }
  }
  if (const Status finished = obstacles_.empty() ? Finish() : Status(); !finished) {
    obstacles_.push_back(node().ProblemAt(stage::kLift, finished.error().message));
  }
  return std::move(obstacles_);
}

void Tracer::Visit(size_t index) {
  node_ = &prober_.graph().nodes[index];
  checked_ = &prober_.checked(index);
  rows_.SetOrigin(*node_);
  const auto any = [](const std::vector<ValueId>& ids, auto test) {
    return std::any_of(ids.begin(), ids.end(), [&](ValueId id) { return id != kNone && test(id); });
  };
  if (!any(node_->outputs, [&](ValueId id) { return prober_.IsData(id); })) return;
  if (any(node_->inputs, [&](ValueId id) { return lost_[id]; })) return SkipUnliftedNode();
  const bool on_scores = any(node_->inputs, [&](ValueId id) { return scores_.contains(id); });
  const Status lifted = (on_scores              ? LiftScores
                         : ComputesOnIds(*this) ? LiftOnIds
                                                : FindLift(node_->op))(*this);
  if (lifted) return;
  obstacles_.push_back(node_->ProblemAt(stage::kLift, lifted.error().message));
  SkipUnliftedNode();
}

// Makes up rows for the node's outputs where it can, so that later obstacles are found too.
void Tracer::SkipUnliftedNode() {
  for (const ValueId id : node_->outputs) {
    if (id == kNone) continue;
    const std::optional<int> axis = AxisOfTokens(id);
    lost_[id] = !axis || !IsFloat(probe_[id].type());
    if (lost_[id]) continue;
    const ValueId made_up =
        graph().Add({.rows = RowShape{static_cast<int>(probe_[id].size() / step_.tokens)}});
    views_[id] = ViewAlong(made_up, probe_[id].shape(), *axis);
  }
}

Status Tracer::Finish() {
  const Graph& source = prober_.graph();
  const auto logits = views_.find(source.outputs[0]);
  HEARTH_REQUIRE(logits != views_.end(), "the output does not come from an embedding of token ids");
  const std::vector<int> tokens = logits->second.Tokens();
  HEARTH_REQUIRE(std::ranges::is_sorted(tokens) && std::ranges::count(tokens, Label::kNoToken) == 0,
                 "the output is not a row for each token, in order");
  HEARTH_ASSIGN(const ValueId output, rows_.Read(logits->second));
  graph().inputs = {prober_.inputs().tokens()};
  graph().outputs = {output};
  graph().output_names = source.output_names;
  return {};
}

const Tensor& Tracer::Probed(size_t input) const {
  return Has(input) ? probe_[node().inputs[input]] : call_.in(0);
}

const Shape& Tracer::OutputShape() const {
  return (node().Output(0) != kNone ? probe_[node().outputs[0]] : call_.in(0)).shape();
}

Result<View> Tracer::ViewAt(size_t input) const {
  const auto found = views_.find(node().Input(input));
  HEARTH_REQUIRE(found != views_.end(), "its input {} is not a row of values for each token",
                 input);
  return found->second;
}

Result<View> Tracer::ViewOrTableAt(size_t input) {
  if (IsData(input) || !TokenAxis(input)) return ViewAt(input);
  HEARTH_ASSIGN(const ValueId table, TableAt(input));
  const int width = static_cast<int>(Probed(input).size() / step_.tokens);
  return ViewAlong(rows_.Emit(op::kPositionRows, {table}, width), Probed(input).shape(),
                   *TokenAxis(input));
}

const Scores* Tracer::ScoresAt(size_t input) const {
  const auto found = scores_.find(node().Input(input));
  return found == scores_.end() ? nullptr : &found->second;
}

std::optional<int> Tracer::AxisOfTokens(ValueId id) const {
  const Shape& shape = probe_[id].shape();
  const Shape& other = other_[id].shape();
  const auto [own, theirs] = std::mismatch(shape.begin(), shape.end(), other.begin(), other.end());
  if (own == shape.end() || theirs == other.end() || *own != step_.tokens ||
      !std::equal(own + 1, shape.end(), theirs + 1, other.end())) {
    return std::nullopt;
  }
  return static_cast<int>(own - shape.begin());
}

std::optional<int> Tracer::TokenAxis(size_t input) const {
  return Has(input) ? AxisOfTokens(node().inputs[input]) : std::nullopt;
}

Result<Tensor> Tracer::ConstantAt(size_t input) {
  const ValueId id = node().Input(input);
  HEARTH_REQUIRE(id != kNone && !IsData(input) && probe_[id].present() &&
                     probe_[id].shape() == other_[id].shape() &&
                     (probe_[id].data() == other_[id].data() ||
                      Compare(probe_[id], other_[id]).mismatches == 0),
                 "its input {} is not the same in every step", input);
  if (!prober_.graph().values[id].constant) checks_.assumed[id] = probe_[id];
  return Convert(call_, probe_[id], ElementType::kFloat32);
}

std::optional<double> UniformValue(const Tensor& x) {
  if (!x.present() || x.shape_only() || x.size() == 0) return std::nullopt;
  for (int64_t at = 1; at < x.size(); ++at) {
    if (x.Number(at) != x.Number(0)) return std::nullopt;
  }
  return x.Number(0);
}

std::optional<double> Tracer::UniformAt(size_t input) {
  if (!Has(input) || IsData(input)) return std::nullopt;
  const ValueId id = node().inputs[input];
  const std::optional<double> number = UniformValue(probe_[id]);
  if (!number || number != UniformValue(other_[id])) return std::nullopt;
  if (!prober_.graph().values[id].constant) checks_.uniform[id] = {node_, *number};
  return number;
}

Result<ValueId> Tracer::TableAt(size_t input) {
  const std::optional<int> axis = TokenAxis(input);
  HEARTH_REQUIRE(axis && !IsData(input), "its input {} does not have a row for each position",
                 input);
  const ValueId source = node().inputs[input];
  const ValueId constant =
      graph().Add({.name = prober_.graph().values[source].name, .type = ElementType::kFloat32});
  checks_.tables.push_back({node_, source, *axis, constant});
  return constant;
}

Result<ValueId> Tracer::WholeTableAt(size_t input) {
  // A table that an If chooses may change with the length.
  const auto chooses_it = [&](const Node& other) {
    return other.op == op::kMerge && other.Output(0) == node().inputs[input];
  };
  if (!IsData(input) && std::ranges::any_of(prober_.graph().nodes, chooses_it)) {
    const ValueId constant = graph().Add({.name = node().name, .type = ElementType::kFloat32});
    checks_.tables.push_back({node_, node().inputs[input], kNone, constant});
    return constant;
  }
  HEARTH_ASSIGN(const Tensor table, ConstantAt(input));
  HEARTH_REQUIRE(table.rank() == 2 && table.size() > 0, "its input {} is not a table", input);
  const ValueId id = node().inputs[input];
  Value& value = graph().values[id];
  if (!value.constant)
    value.constant = std::make_shared<const Constant>(Constant::Of(value.name, table));
  return id;
}

bool HoldsPositions(const Tensor& x, ProbeStep step) {
  bool in_order =
      x.size() == 1 || (x.size() > 0 && x.dim(-1) == step.tokens) || x.size() == step.tokens;
  for (int64_t at = 0; in_order && at < x.size(); ++at)
    in_order = x.Int(at) == step.past + at % step.tokens;
  return in_order;
}

Status Tracer::TakeAsPositions(size_t input) {
  HEARTH_REQUIRE(!IsData(input) && HoldsPositions(Probed(input), step_),
                 "its positions are not those of the tokens");
  checks_.positions.insert(node().inputs[input]);
  return {};
}

Status Tracer::TakeAsLength(size_t input, int less) {
  HEARTH_REQUIRE(!IsData(input) && HoldsLength(Probed(input), step_, less),
                 "its input {} is not the length of the sequence", input);
  checks_.lengths[node().inputs[input]] = less;
  return {};
}

void Tracer::DeferMaskCheck(Visibility visibility, ValueId attended, int64_t heads) {
  checks_.windows.push_back({node_, std::move(visibility), attended, heads});
}

Status Tracer::Give(View view, size_t output) {
  const ValueId id = node().Output(output);
  if (id == kNone) return {};
  // Rows take the source's name, for --verify and --dump, if they hold its elements in its order.
  const auto codes = view.codes();
  if (!codes.empty() && view.factor == 1 && std::is_sorted(codes.begin(), codes.end()) &&
      codes[0] > 0 && Label::Of(codes[0]).source != kNone) {
    Value& rows = graph().values[Label::Of(codes[0]).source];
    if (rows.name.empty() && rows.rows && rows.rows->width * step_.tokens == view.labels.size()) {
      rows.name = prober_.graph().values[id].name;
    }
  }
  views_[id] = std::move(view);
  return {};
}

Status Tracer::Give(Scores scores) {
  scores_[node().Output(0)] = std::move(scores);
  return {};
}

}  // namespace hearth
