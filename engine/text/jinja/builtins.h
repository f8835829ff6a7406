// Filters, tests, methods and global functions. A new one is a function and a line in a table.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/value.h"

namespace hearth::jinja {

struct Arguments {
  Budget& budget;
  Items positional;
  Entries named;

  // Undefined past the last.
  const Value& operator[](size_t index) const;
};

struct Builtin {
  std::string_view name;
  // Names, between spaces; arguments by these keywords are moved to their positions. With "*",
  // `run` gets the arguments as they were given.
  std::string_view parameters;
  Result<Value> (*run)(const Value& subject, const Arguments& arguments);
  // It neither visits nor copies a collection, so it is not charged for the weight of one.
  bool is_shallow = false;
};

bool HasFilter(std::string_view name);
bool HasTest(std::string_view name);
bool HasFunction(std::string_view name);
// A lasting copy of `name`, if `subject` has such a method.
std::optional<std::string_view> MethodName(const Value& subject, std::string_view name);

Result<Value> ApplyFilter(std::string_view name, const Value& subject, Arguments arguments);
Result<Value> ApplyTest(std::string_view name, const Value& subject, Arguments arguments);
Result<Value> CallMethod(std::string_view name, const Value& subject, Arguments arguments);
// namespace() gives a mapping, of which the interpreter makes the namespace.
Result<Value> CallFunction(std::string_view name, Arguments arguments);

std::span<const Builtin> ScalarFilters();
std::span<const Builtin> SequenceFilters();
std::span<const Builtin> Tests();
std::span<const Builtin> StringMethods();
std::span<const Builtin> DictMethods();
std::span<const Builtin> Functions();

}  // namespace hearth::jinja
