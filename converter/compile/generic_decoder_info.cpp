#include "converter/compile/generic_decoder_info.h"

#include <algorithm>

#include "converter/graph/kv_state.h"
#include "converter/graph/sample_inputs.h"
#include "converter/passes/passes.h"
#include "converter/passes/source_program.h"
#include "engine/generic/generic_step.h"
#include "engine/generic/state_layout.h"
#include "engine/tensor/difference.h"

namespace hearth {
namespace {

constexpr int64_t kFirstTokens = 2;

// Tolerances for the relative error between two ways of computing the same logits.
constexpr double kExactTolerance = 1e-3;
constexpr double kRoundedTolerance = 0.1;

struct Inputs {
  std::vector<Role> roles;
  int64_t table_rows = 0;
};

Result<Inputs> FindInputs(const Graph& graph) {
  Inputs found;
  for (const ValueId id : graph.inputs) {
    const Role role = found.roles.emplace_back(RoleOf(graph, id));
    HEARTH_REQUIRE(role != Role::kNamed && (role != Role::kTokens || found.table_rows == 0),
                   "input {} is not the tokens, a padding mask, positions or a past",
                   graph.values[id].name);
    if (role == Role::kTokens) found.table_rows = UsesOf(graph, id).table_rows;
  }
  HEARTH_REQUIRE(found.table_rows > 0, "no input of the graph is token ids that index a table");
  return found;
}

// Exporters list the states that come out in the order of those that go in. Other outputs may
// stand between them. Leaves in `step` only the states.
Status PairStates(GenericProgram& program, GenericStep& step) {
  std::vector<Port*> candidates;
  for (Port& port : program.outputs) {
    if (port.role != Role::kState) continue;
    candidates.push_back(&port);
    port.role = Role::kNamed;
  }
  const std::vector<Tensor> given = std::exchange(step.states, {});
  size_t next = 0;
  for (const Port& input : program.inputs) {
    if (input.role != Role::kState) continue;
    const std::optional<Shape>& shape = program.values[input.value].shape;
    while (next < given.size() && shape && shape->size() != given[next].shape().size()) ++next;
    HEARTH_REQUIRE(next < given.size(), "no output continues the input {}", input.name);
    candidates[next]->role = Role::kState;
    step.states.push_back(given[next++]);
  }
  return {};
}

Result<StateInfo> DescribeState(const Shape& before, const Shape& after, int64_t added) {
  if (before == after) return StateInfo{before};
  const auto axis = std::ranges::mismatch(before, after).in1 - before.begin();
  Shape grown = before;
  if (axis < std::ssize(grown)) grown[axis] += added;
  HEARTH_REQUIRE(grown == after, "a state of {} became {}", Describe(before), Describe(after));
  grown[axis] = 1;
  return StateInfo{std::move(grown), static_cast<int>(axis)};
}

class Trial {
 public:
  Trial(GenericProgram& program, const OpContext& context, std::span<const TokenId> tokens,
        double tolerance)
      : program_(program), context_(context), tokens_(tokens), tolerance_(tolerance) {}

  Result<GenericDecoderInfo> Run(int64_t table_rows, bool takes_one_token) {
    const int64_t split = takes_one_token ? 1 : kFirstTokens;
    HEARTH_ASSIGN(GenericStep first,
                  RunGenericStep(program_, context_, tokens_.first(split), 0, {}));
    HEARTH_REQUIRE(FitsVocabulary(first.logits.dim(1), table_rows),
                   "its output has {} values for a token, which is not its vocabulary",
                   first.logits.dim(1));
    HEARTH_TRY(PairStates(program_, first));
    if (!takes_one_token) {
      HEARTH_ASSIGN(whole_, RunGenericStep(program_, context_, tokens_, 0, {}));
    } else if (auto two = RunGenericStep(program_, context_, tokens_.first(2), 0, {})) {
      // A graph that was traced for two tokens may run on one, by broadcasting it.
      tokens_ = tokens_.first(2);
      whole_ = std::move(*two);
    }
    Result<std::vector<StateInfo>> states = Continue(first, split);
    if (!states) {
      if (!whole_) return Failure(states.error());
      HEARTH_REQUIRE(first.logits.dim(0) == split &&
                         Agrees(first.logits, split - 1, whole_->logits, split - 1),
                     "a token's logits depend on the tokens after it");
      for (Port& port : program_.outputs) {
        if (port.role == Role::kState) port.role = Role::kNamed;
      }
    }
    GenericDecoderInfo decoder{.vocabulary_size = static_cast<int>(first.logits.dim(1)),
                               .states = states.value_or(std::vector<StateInfo>())};
    for (const Port& port : program_.inputs) decoder.inputs.push_back(port.role);
    for (const Port& port : program_.outputs) decoder.outputs.push_back(port.role);
    return decoder;
  }

 private:
  bool Agrees(const Tensor& a, int64_t a_row, const Tensor& b, int64_t b_row) const {
    const auto row = [](const Tensor& x, int64_t index) {
      return Tensor(x.type(), {x.dim(1)}, x.data<float>() + index * x.dim(1), nullptr);
    };
    return a.dim(1) == b.dim(1) && b_row < b.dim(0) &&
           Compare(row(a, a_row), row(b, b_row)).relative_error <= tolerance_;
  }

  // Takes a second step, from the states of the first.
  Result<std::vector<StateInfo>> Continue(const GenericStep& first, int64_t past) const {
    HEARTH_REQUIRE(!first.states.empty(), "it has no past");
    const auto rest = whole_ ? tokens_.subspan(past) : tokens_.subspan(past, 1);
    HEARTH_ASSIGN(const GenericStep second,
                  RunGenericStep(program_, context_, rest, past, first.states));
    HEARTH_REQUIRE(!whole_ || Agrees(second.logits, second.logits.dim(0) - 1, whole_->logits,
                                     whole_->logits.dim(0) - 1),
                   "its past changes its logits");
    std::vector<StateInfo> states;
    for (size_t index = 0; index < first.states.size(); ++index) {
      HEARTH_ASSIGN(states.emplace_back(),
                    DescribeState(first.states[index].shape(), second.states[index].shape(),
                                  std::ssize(rest)));
    }
    HEARTH_TRY(StateLayout::Of(states));
    return states;
  }

  GenericProgram& program_;
  const OpContext& context_;
  std::span<const TokenId> tokens_;
  const double tolerance_;
  std::optional<GenericStep> whole_;  // Of all the tokens at once, if the graph takes that.
};

}  // namespace

Result<GenericDecoderInfo> FindGenericDecoder(Graph graph, int context_length,
                                              const OperatorSet& operators,
                                              const OpContext& context) {
  HEARTH_ASSIGN(const Inputs inputs, FindInputs(graph));
  HEARTH_ASSIGN(const size_t logits, FindLogits(graph));
  // This spares most encoders a run.
  const std::optional<Shape>& inferred = graph.values[graph.outputs[logits]].shape;
  HEARTH_REQUIRE(
      !inferred || (!inferred->empty() && FitsVocabulary(inferred->back(), inputs.table_rows)),
      "its output does not have a value for each token of its vocabulary");
  HEARTH_REQUIRE(context_length > kFirstTokens, "its context is {} tokens", context_length);

  HEARTH_TRY(PackWeights(graph, /*all_tables=*/false));
  HEARTH_ASSIGN(GenericProgram program, SourceProgram(graph, operators, context));
  for (size_t index = 0; index < program.inputs.size(); ++index) {
    program.inputs[index].role = inputs.roles[index];
  }
  const auto try_steps_of = [&](int64_t step_tokens, bool takes_one_token) {
    for (size_t index = 0; index < program.outputs.size(); ++index)
      program.outputs[index].role = index == logits ? Role::kLogits : Role::kState;
    std::vector<TokenId> tokens(std::min<int64_t>(kFirstTokens + step_tokens, context_length));
    for (size_t at = 0; at < tokens.size(); ++at)
      tokens[at] = static_cast<TokenId>((7 + 13 * at) % inputs.table_rows);
    return Trial(program, context, tokens,
                 RoundsValues(graph) ? kRoundedTolerance : kExactTolerance)
        .Run(inputs.table_rows, takes_one_token);
  };

  // The engine takes no longer step than this.
  Result<GenericDecoderInfo> unlimited = try_steps_of(kPageTokens, TakesOneToken(program));
  if ((unlimited && !unlimited->states.empty()) ||
      std::ranges::count(inputs.roles, Role::kState) == 0)
    return unlimited;
  // A recurrence that was traced in chunks may take only one chunk in a step.
  for (int step_tokens = kPageTokens / 2; step_tokens > 0; step_tokens /= 2) {
    Result<GenericDecoderInfo> limited = try_steps_of(step_tokens, false);
    if (!limited || limited->states.empty()) continue;
    limited->step_tokens = step_tokens;
    return limited;
  }
  // One that was written for a single token may leave its input's length open all the same.
  if (unlimited || try_steps_of(1, false)) return unlimited;
  Result<GenericDecoderInfo> single = try_steps_of(1, true);
  if (!single || single->states.empty()) return unlimited;
  single->step_tokens = 1;
  return single;
}

}  // namespace hearth
