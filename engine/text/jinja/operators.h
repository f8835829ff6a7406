// Python's operators on template values, with Jinja's rules for undefined ones. Each charges the
// budget for what it scans or copies.
#pragma once

#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/budget.h"
#include "engine/text/jinja/value.h"

namespace hearth::jinja {

// + - * / // % ** ~
Result<Value> Arithmetic(std::string_view symbol, const Value& left, const Value& right,
                         Budget& budget);

// == != < <= > >= in, and "not in".
Result<bool> Compare(std::string_view symbol, const Value& left, const Value& right,
                     Budget& budget);

// `name` must outlive the result.
Result<Value> Attribute(const Value& object, std::string_view name, Budget& budget);
Result<Value> Item(const Value& object, const Value& key, Budget& budget);
Result<Value> Slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                    Budget& budget);

// The list of what a loop over `value` visits.
Result<Value> Iterate(const Value& value, Budget& budget);

}  // namespace hearth::jinja
