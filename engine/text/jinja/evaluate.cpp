#include "engine/text/jinja/interpreter.h"
#include "engine/text/jinja/operators.h"

namespace hearth::jinja {

// Every value passes through here, so none can be built on one that is past a limit.
Result<Value> Interpreter::Evaluate(const Expression& expression) {
  HEARTH_TRY(Descend());
  HEARTH_ASSIGN(Value value, EvaluateUnchecked(expression));
  HEARTH_TRY(CheckValue(value));
  --depth_;
  return value;
}

Result<Value> Interpreter::EvaluateUnchecked(const Expression& expression) {
  const std::vector<Expression>& operands = expression.operands;
  switch (expression.kind) {
    case Expression::kLiteral: return expression.literal;
    case Expression::kName: return Lookup(expression.name);
    case Expression::kCompare: return EvaluateComparison(expression);
    case Expression::kCall:
    case Expression::kFilter:
    case Expression::kTest: return EvaluateCall(expression);
    case Expression::kAnd:
    case Expression::kOr: {
      HEARTH_ASSIGN(Value left, Evaluate(operands[0]));
      if (left.truthy() == (expression.kind == Expression::kOr)) return left;
      return Evaluate(operands[1]);
    }
    case Expression::kConditional: {
      HEARTH_ASSIGN(const Value condition, Evaluate(operands[1]));
      return Evaluate(operands[condition.truthy() ? 0 : 2]);
    }
    default: return EvaluateStrict(expression);
  }
}

// The expressions that need all their operands.
Result<Value> Interpreter::EvaluateStrict(const Expression& expression) {
  HEARTH_ASSIGN(Items values, EvaluateAll(expression.operands));
  switch (expression.kind) {
    case Expression::kNot: return Value::Of(!values[0].truthy());
    case Expression::kSpread: return Iterate(values[0], budget_);
    case Expression::kAttribute: return Attribute(values[0], expression.name, budget_);
    case Expression::kItem: return Item(values[0], values[1], budget_);
    case Expression::kSlice: return Slice(values[0], values[1], values[2], values[3], budget_);
    case Expression::kBinary: return Arithmetic(expression.name, values[0], values[1], budget_);
    case Expression::kTuple: return Value::List(std::move(values), ListKind::kTuple);
    case Expression::kDict: {
      Entries entries;
      for (size_t i = 0; i < values.size(); i += 2) {
        HEARTH_TRY(budget_.Spend(entries.size() * values[i].weight()));
        Set(entries, std::move(values[i]), std::move(values[i + 1]));
      }
      return Value::Dict(std::move(entries));
    }
    default: return Value::List(std::move(values));
  }
}

Result<Value> Interpreter::EvaluateComparison(const Expression& expression) {
  HEARTH_ASSIGN(Value left, Evaluate(expression.operands[0]));
  for (size_t i = 0; i < expression.labels.size(); ++i) {
    HEARTH_ASSIGN(Value right, Evaluate(expression.operands[i + 1]));
    HEARTH_ASSIGN(const bool holds, Compare(expression.labels[i], left, right, budget_));
    if (!holds) return Value::Of(false);
    left = std::move(right);
  }
  return Value::Of(true);
}

Result<Value> Interpreter::EvaluateCall(const Expression& expression) {
  const Expression& first = expression.operands[0];
  const bool is_method =
      expression.kind == Expression::kCall && first.kind == Expression::kAttribute;
  HEARTH_ASSIGN(Value subject, Evaluate(is_method ? first.operands[0] : first));
  HEARTH_ASSIGN(Arguments arguments, EvaluateArguments(expression));
  if (expression.kind == Expression::kFilter) {
    return ApplyFilter(expression.name, subject, std::move(arguments));
  }
  if (expression.kind == Expression::kTest) {
    return ApplyTest(expression.name, subject, std::move(arguments));
  }
  if (is_method) {
    if (MethodName(subject, first.name))
      return CallMethod(first.name, subject, std::move(arguments));
    if (subject.string() || subject.list() || subject.as<Loop>()) {
      return Fail(ErrorCode::kUnsupported, "the method {} of {} is not implemented", first.name,
                  subject.type_name());
    }
    HEARTH_ASSIGN(subject, Attribute(subject, first.name, budget_));
  }
  if (const Macro* macro = subject.as<Macro>()) return CallMacro(*macro, arguments);
  const Function* function = subject.as<Function>();
  if (function == nullptr) return Cannot("call", subject);
  HEARTH_ASSIGN(Value result, CallFunction(function->name, std::move(arguments)));
  if (function->name != "namespace") return result;
  return Value::Of(Namespace{&namespaces_.emplace_back(*result.dict())});
}

Result<Items> Interpreter::EvaluateAll(std::span<const Expression> expressions) {
  Items values;
  values.reserve(expressions.size());
  for (const Expression& expression : expressions) {
    HEARTH_ASSIGN(values.emplace_back(), Evaluate(expression));
  }
  return values;
}

Result<Arguments> Interpreter::EvaluateArguments(const Expression& call) {
  HEARTH_ASSIGN(Items values, EvaluateAll(std::span(call.operands).subspan(1)));
  const size_t positional = values.size() - call.labels.size();
  Entries named;
  for (size_t i = 0; i < call.labels.size(); ++i) {
    named.emplace_back(Value::String(call.labels[i]), std::move(values[positional + i]));
  }
  Arguments arguments{budget_, {}, std::move(named)};
  for (size_t i = 0; i < positional; ++i) {
    const bool spreads = call.operands[i + 1].kind == Expression::kSpread;
    const std::span<const Value> items =
        spreads ? *values[i].list() : std::span<const Value>(&values[i], 1);
    if (arguments.positional.size() + items.size() > kMaxArguments) {
      return Fail(ErrorCode::kResourceExhausted, "a call passes the limit of {} arguments",
                  kMaxArguments);
    }
    arguments.positional.insert(arguments.positional.end(), items.begin(), items.end());
  }
  return arguments;
}

}  // namespace hearth::jinja
