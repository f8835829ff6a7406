#include "engine/text/jinja/builtins.h"

#include <algorithm>
#include <utility>

namespace hearth::jinja {
namespace {

const Builtin* FindBuiltin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found == table.end() ? nullptr : &*found;
}

const Builtin* FindFilter(std::string_view name) {
  const Builtin* filter = FindBuiltin(ScalarFilters(), name);
  return filter != nullptr ? filter : FindBuiltin(SequenceFilters(), name);
}

const Builtin* FindMethod(const Value& subject, std::string_view name) {
  if (subject.string()) return FindBuiltin(StringMethods(), name);
  return subject.dict() ? FindBuiltin(DictMethods(), name) : nullptr;
}

Status MoveKeywordsToPositions(const Builtin& builtin, Arguments& arguments) {
  const size_t given = arguments.positional.size();
  size_t count = 0;
  size_t moved = 0;
  for (std::string_view rest = builtin.parameters; !rest.empty(); ++count) {
    const std::string_view parameter = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(parameter.size() + 1, rest.size()));
    const Value* value = count < given ? nullptr : Find(arguments.named, parameter);
    if (value == nullptr) continue;
    arguments.positional.resize(count);
    arguments.positional.push_back(*value);
    ++moved;
  }
  if (given <= count && moved == arguments.named.size()) return {};
  return Fail(ErrorCode::kUnsupported, "{} takes only the arguments ({})", builtin.name,
              builtin.parameters);
}

Result<Value> Run(const Builtin* builtin, std::string_view kind, std::string_view name,
                  const Value& subject, Arguments& arguments) {
  if (builtin == nullptr) {
    return Fail(ErrorCode::kUnsupported, "the {} {} is not implemented", kind, name);
  }
  if (builtin->parameters != "*") HEARTH_TRY(MoveKeywordsToPositions(*builtin, arguments));
  if (builtin->is_shallow) return builtin->run(subject, arguments);
  size_t weight = subject.weight();
  for (const Value& argument : arguments.positional) weight += argument.weight();
  HEARTH_TRY(arguments.budget.Spend(weight));
  HEARTH_ASSIGN(Value result, builtin->run(subject, arguments));
  HEARTH_TRY(arguments.budget.Spend(result.weight()));
  return result;
}

}  // namespace

const Value& Arguments::operator[](size_t index) const {
  static const Value kMissing;
  return index < positional.size() ? positional[index] : kMissing;
}

bool HasFilter(std::string_view name) { return FindFilter(name) != nullptr; }
bool HasTest(std::string_view name) { return FindBuiltin(Tests(), name) != nullptr; }
bool HasFunction(std::string_view name) { return FindBuiltin(Functions(), name) != nullptr; }

std::optional<std::string_view> MethodName(const Value& subject, std::string_view name) {
  const Builtin* method = FindMethod(subject, name);
  return method != nullptr ? std::optional(method->name) : std::nullopt;
}

Result<Value> ApplyFilter(std::string_view name, const Value& subject, Arguments arguments) {
  return Run(FindFilter(name), "filter", name, subject, arguments);
}

Result<Value> ApplyTest(std::string_view name, const Value& subject, Arguments arguments) {
  return Run(FindBuiltin(Tests(), name), "test", name, subject, arguments);
}

Result<Value> CallMethod(std::string_view name, const Value& subject, Arguments arguments) {
  return Run(FindMethod(subject, name), "method", name, subject, arguments);
}

Result<Value> CallFunction(std::string_view name, Arguments arguments) {
  return Run(FindBuiltin(Functions(), name), "function", name, Value(), arguments);
}

}  // namespace hearth::jinja
