// One rendering of a template. interpreter.cpp runs statements, and evaluate.cpp expressions.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/result.h"
#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/syntax.h"
#include "engine/text/jinja/value.h"

namespace hearth::jinja {

class Interpreter {
 public:
  Result<MarkedText> Render(const Block& body, const Entries& variables);

 private:
  enum class Flow { kNormal, kBreak, kContinue };

  // The template, each iteration of a loop and each call of a macro has a scope. A Scope lives on
  // the stack, and is current from its construction to its destruction.
  struct Scope {
    Scope(Interpreter& interpreter, Scope* parent);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { owner.scope_ = previous; }

    Interpreter& owner;
    Scope* const parent;    // Where names are looked up next.
    Scope* const previous;  // Differs from the parent in a macro.
    // A macro refers to its scope by this number, since it may outlive the scope.
    const uint64_t serial;
    std::vector<std::pair<std::string_view, Value>> variables;
  };

  Result<Flow> Execute(const Block& block, MarkedText& output);
  Result<Flow> Execute(const Statement& statement, MarkedText& output);
  Result<Flow> ExecuteOutputOrSet(const Statement& statement, MarkedText& output);
  Result<Flow> ExecuteFor(const Statement& statement, MarkedText& output);
  Result<Value> ItemsOfLoop(const Statement& statement);
  Status AssignTargets(const Statement& statement, Value value);
  Status Assign(std::string_view name, Value value);
  Result<Value> Lookup(std::string_view name);
  Result<Value> CallMacro(const Macro& macro, const Arguments& arguments);
  Status Descend();

  Result<Value> Evaluate(const Expression& expression);
  Result<Value> EvaluateUnchecked(const Expression& expression);
  Result<Value> EvaluateStrict(const Expression& expression);
  Result<Value> EvaluateComparison(const Expression& expression);
  Result<Value> EvaluateCall(const Expression& expression);
  Result<Items> EvaluateAll(std::span<const Expression> expressions);
  Result<Arguments> EvaluateArguments(const Expression& call);

  Budget budget_;
  Scope* scope_ = nullptr;
  uint64_t scope_count_ = 0;
  int depth_ = 0;
  int line_ = 0;
  std::deque<Entries> namespaces_;
};

}  // namespace hearth::jinja
