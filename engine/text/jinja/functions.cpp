// Jinja's global functions, and the two that transformers adds.
#include <ctime>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/print.h"

namespace hearth::jinja {
namespace {

Result<Value> Range(const Value&, const Arguments& arguments) {
  const size_t count = arguments.positional.size();
  for (size_t i = 0; i < std::max<size_t>(count, 1); ++i) {
    if (!arguments[i].integer()) return Cannot("make a range of", arguments[i]);
  }
  int64_t next = count == 1 ? 0 : arguments[0].integer().value_or(0);
  const int64_t stop = arguments[count == 1 ? 0 : 1].integer().value_or(0);
  const int64_t step = arguments[2].integer().value_or(1);
  if (step == 0) return Fail(ErrorCode::kInvalidArgument, "the step of a range is zero");
  Items items;
  while (step > 0 ? next < stop : next > stop) {
    items.push_back(Value::Integer(next));
    HEARTH_TRY(CheckItemCount(items.size()));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::List(std::move(items));
}

Result<Value> Dict(const Value&, const Arguments& arguments) {
  if (!arguments.positional.empty() && (arguments.positional.size() > 1 || !arguments[0].dict())) {
    return Cannot("make a mapping of", arguments.positional.back());
  }
  Entries entries = arguments[0].dict() ? *arguments[0].dict() : Entries();
  for (const auto& [key, value] : arguments.named) Set(entries, key, value);
  return Value::Dict(std::move(entries));
}

Result<Value> RaiseException(const Value&, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText message, ToText(arguments[0]));
  return Fail(ErrorCode::kInvalidArgument, "{}", message.text());
}

Result<Value> StrftimeNow(const Value&, const Arguments& arguments) {
  const MarkedText* format = arguments[0].string();
  if (format == nullptr) return Cannot("format the time by", arguments[0]);
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char buffer[1024];
  const size_t size = std::strftime(buffer, sizeof buffer, format->text().c_str(), &local);
  if (size == 0 && !format->empty()) {
    return Fail(ErrorCode::kResourceExhausted, "a time has more than {} bytes", sizeof buffer - 1);
  }
  return Value::String({buffer, size}, format->AnyMarked(0, format->size()));
}

constexpr Builtin kFunctions[] = {
    {"dict", "*", Dict},
    {"namespace", "*", Dict},
    {"raise_exception", "message", RaiseException},
    {"range", "start stop step", Range},
    {"strftime_now", "format", StrftimeNow},
};

}  // namespace

std::span<const Builtin> Functions() { return kFunctions; }

}  // namespace hearth::jinja
