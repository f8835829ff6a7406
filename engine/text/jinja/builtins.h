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

  // Returns an undefined value past the last argument.
  const Value& operator[](size_t index) const;
};

struct Builtin {
  std::string_view name;
  // The parameters' names, separated by spaces. Keyword arguments are moved to their positions.
  // With "*", `run` gets the arguments as they were given.
  std::string_view parameters;
  Result<Value> (*run)(const Value& subject, const Arguments& arguments);
  // `run` neither visits nor copies a collection, so it is not charged for a collection's weight.
  bool is_shallow = false;
};

bool HasFilter(std::string_view name);
bool HasTest(std::string_view name);
bool HasFunction(std::string_view name);
// If `subject` has a method `name`, returns a view of that name which stays valid.
std::optional<std::string_view> MethodName(const Value& subject, std::string_view name);

Result<Value> ApplyFilter(std::string_view name, const Value& subject, Arguments arguments);
Result<Value> ApplyTest(std::string_view name, const Value& subject, Arguments arguments);
Result<Value> CallMethod(std::string_view name, const Value& subject, Arguments arguments);
// namespace() returns a mapping, which the interpreter turns into the namespace.
Result<Value> CallFunction(std::string_view name, Arguments arguments);

std::span<const Builtin> ScalarFilters();
std::span<const Builtin> SequenceFilters();
std::span<const Builtin> Tests();
std::span<const Builtin> StringMethods();
std::span<const Builtin> DictMethods();
std::span<const Builtin> Functions();

}  // namespace hearth::jinja
