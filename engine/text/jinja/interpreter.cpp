#include "engine/text/jinja/interpreter.h"

#include <algorithm>

#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"

namespace hearth::jinja {

Interpreter::Scope::Scope(Interpreter& interpreter, Scope* parent)
    : owner(interpreter),
      parent(parent),
      previous(interpreter.scope_),
      serial(interpreter.scope_count_++) {
  owner.scope_ = this;
}

Result<MarkedText> Interpreter::Render(const Block& body, const Entries& variables) {
  Scope globals(*this, nullptr);
  for (const auto& [name, value] : variables) {
    if (name.string()) HEARTH_TRY(Assign(name.string()->text(), value));
  }
  MarkedText output;
  const Result<Flow> flow = Execute(body, output);
  if (!flow) return InContext(fmt::format("line {}", line_), flow.error());
  return output;
}

// An error ends the rendering, so only success needs to restore depth_ and line_.
Status Interpreter::Descend() {
  if (++depth_ <= kMaxRecursion) return budget_.Spend();
  return Fail(ErrorCode::kResourceExhausted, "rendering passes the limit of {} levels of recursion",
              kMaxRecursion);
}

Result<Interpreter::Flow> Interpreter::Execute(const Block& block, MarkedText& output) {
  HEARTH_TRY(Descend());
  const int line = line_;
  Flow flow = Flow::kNormal;
  for (auto statement = block.begin(); statement != block.end() && flow == Flow::kNormal;) {
    line_ = statement->line;
    HEARTH_ASSIGN(flow, Execute(*statement++, output));
  }
  line_ = line;
  --depth_;
  return flow;
}

Result<Interpreter::Flow> Interpreter::Execute(const Statement& statement, MarkedText& output) {
  switch (statement.kind) {
    case Statement::kOutput:
    case Statement::kSet: return ExecuteOutputOrSet(statement, output);
    case Statement::kFor: return ExecuteFor(statement, output);
    case Statement::kBreak: return Flow::kBreak;
    case Statement::kContinue: return Flow::kContinue;
    case Statement::kMacro:
      HEARTH_TRY(Assign(statement.name, Value::Of(Macro{&statement, scope_->serial})));
      break;
    case Statement::kIf:
      for (size_t i = 0; i < statement.blocks.size(); ++i) {
        if (i < statement.expressions.size()) {
          HEARTH_ASSIGN(const Value condition, Evaluate(statement.expressions[i]));
          if (!condition.truthy()) continue;
        }
        return Execute(statement.blocks[i], output);
      }
      break;
  }
  return Flow::kNormal;
}

Result<Interpreter::Flow> Interpreter::ExecuteOutputOrSet(const Statement& statement,
                                                          MarkedText& output) {
  Value value;
  if (statement.blocks.empty()) {
    HEARTH_ASSIGN(value, Evaluate(statement.expressions[0]));
  } else {
    Scope scope(*this, scope_);
    MarkedText text;
    HEARTH_ASSIGN(const Flow flow, Execute(statement.blocks[0], text));
    if (flow != Flow::kNormal) return flow;
    HEARTH_TRY(Assign(kBlockTextName, Value::String(std::move(text))));
    HEARTH_ASSIGN(value, Evaluate(statement.expressions[0]));
  }
  if (statement.kind == Statement::kSet) {
    HEARTH_TRY(AssignTargets(statement, std::move(value)));
  } else {
    HEARTH_TRY(budget_.Spend(value.weight()));
    HEARTH_TRY(Print(value, output));
  }
  return Flow::kNormal;
}

Result<Value> Interpreter::ItemsOfLoop(const Statement& statement) {
  HEARTH_ASSIGN(const Value iterable, Evaluate(statement.expressions[0]));
  HEARTH_ASSIGN(Value all, Iterate(iterable, budget_));
  if (statement.expressions.size() == 1) return all;
  Items kept;
  for (const Value& item : *all.list()) {
    Scope scope(*this, scope_);
    HEARTH_TRY(AssignTargets(statement, item));
    HEARTH_ASSIGN(const Value condition, Evaluate(statement.expressions[1]));
    if (condition.truthy()) kept.push_back(item);
  }
  return Value::List(std::move(kept));
}

Result<Interpreter::Flow> Interpreter::ExecuteFor(const Statement& statement, MarkedText& output) {
  HEARTH_ASSIGN(const Value items, ItemsOfLoop(statement));
  bool ran_to_end = false;  // Jinja runs the else unless some turn reached the end of the body.
  for (size_t index = 0; index < items.list()->size(); ++index) {
    Scope scope(*this, scope_);
    HEARTH_TRY(AssignTargets(statement, (*items.list())[index]));
    HEARTH_TRY(Assign("loop", Value::LoopOver(items, index)));
    HEARTH_ASSIGN(const Flow flow, Execute(statement.blocks[0], output));
    if (flow == Flow::kBreak) break;
    ran_to_end |= flow == Flow::kNormal;
  }
  if (ran_to_end || statement.blocks.size() == 1) return Flow::kNormal;
  Scope scope(*this, scope_);
  return Execute(statement.blocks[1], output);
}

Status Interpreter::AssignTargets(const Statement& statement, Value value) {
  if (!statement.name.empty()) {
    HEARTH_ASSIGN(const Value target, Lookup(statement.names[0]));
    if (!target.as<Namespace>()) return Cannot("set an attribute of", target);
    Entries& entries = *target.as<Namespace>()->entries;
    Set(entries, Value::String(statement.name), std::move(value));
    return budget_.Spend(entries.size());
  }
  if (statement.names.size() == 1) return Assign(statement.names[0], std::move(value));
  HEARTH_ASSIGN(const Value parts, Iterate(value, budget_));
  if (parts.list()->size() != statement.names.size()) {
    return Fail(ErrorCode::kInvalidArgument, "cannot unpack {} values into {} names",
                parts.list()->size(), statement.names.size());
  }
  for (size_t i = 0; i < statement.names.size(); ++i) {
    HEARTH_TRY(Assign(statement.names[i], (*parts.list())[i]));
  }
  return {};
}

Status Interpreter::Assign(std::string_view name, Value value) {
  auto& variables = scope_->variables;
  const auto found =
      std::ranges::find_if(variables, [&](auto& pair) { return pair.first == name; });
  (found != variables.end() ? *found : variables.emplace_back(name, Value())).second =
      std::move(value);
  return budget_.Spend(variables.size());
}

Result<Value> Interpreter::Lookup(std::string_view name) {
  size_t searched = 0;
  const Value* found = nullptr;
  for (const Scope* scope = scope_; scope != nullptr && found == nullptr; scope = scope->parent) {
    searched += scope->variables.size();
    for (const auto& [key, value] : scope->variables) {
      if (key == name) found = &value;
    }
  }
  HEARTH_TRY(budget_.Spend(searched));
  if (found != nullptr) return *found;
  return HasFunction(name) ? Value::Of(Function{name}) : Value::Of(Undefined{name});
}

Result<Value> Interpreter::CallMacro(const Macro& macro, const Arguments& arguments) {
  const Statement& definition = *macro.definition;
  Scope* home = scope_;
  while (home != nullptr && home->serial != macro.scope) home = home->previous;
  if (home == nullptr) {
    return Fail(ErrorCode::kUnsupported, "the macro {} is called after its block has ended",
                definition.name);
  }
  Scope scope(*this, home);
  size_t used = 0;
  for (size_t i = 0; i < definition.names.size(); ++i) {
    const Value* given = i < arguments.positional.size()
                             ? &arguments.positional[i]
                             : Find(arguments.named, definition.names[i]);
    used += given != nullptr;
    HEARTH_ASSIGN(Value value, given ? *given : Evaluate(definition.expressions[i]));
    HEARTH_TRY(Assign(definition.names[i], std::move(value)));
  }
  const Value* caller = Find(arguments.named, "caller");
  if (caller != nullptr && std::ranges::count(definition.names, "caller") == 0) {
    HEARTH_TRY(Assign("caller", *caller));
    ++used;
  }
  if (used != arguments.positional.size() + arguments.named.size()) {
    return Fail(ErrorCode::kInvalidArgument, "the macro {} does not take these arguments",
                definition.name);
  }
  MarkedText text;
  HEARTH_TRY(Execute(definition.blocks[0], text));
  return Value::String(std::move(text));
}

}  // namespace hearth::jinja
