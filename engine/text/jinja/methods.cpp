// The methods of strings and mappings. Lists have none: the sandbox forbids changing one.
#include <algorithm>

#include "engine/base/find_text.h"
#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/print.h"
#include "engine/text/jinja/strings.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

Result<const MarkedText*> StringArgument(const Value& argument, bool optional = false) {
  if (argument.string() || (optional && argument.absent())) return argument.string();
  return Cannot("use as a string", argument);
}

int64_t Limit(const Value& argument) { return argument.integer().value_or(-1); }

Result<Value> PartsOf(const Value& self, Result<Items> items) {
  if (!items) return Failure(items.error());
  if (self.safe()) {
    for (Value& item : *items) item = Value::Safe(*item.string());
  }
  return Value::List(std::move(*items));
}

template <Ends kEnds>
Result<Value> Stripped(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* characters, StringArgument(arguments[0], /*optional=*/true));
  return StringLike(self, Strip(*self.string(), characters, kEnds));
}

template <Case kTarget>
Result<Value> WithCase(const Value& self, const Arguments&) {
  return StringLike(self, ChangeCase(*self.string(), kTarget));
}

template <Ends kEnd>
bool HasAffix(const MarkedText& text, const MarkedText& affix) {
  return kEnd == Ends::kLeft ? text.text().starts_with(affix.text())
                             : text.text().ends_with(affix.text());
}

template <Ends kEnd>
Result<Value> HasAnyAffix(const Value& self, const Arguments& arguments) {
  HEARTH_TRY(arguments.budget.Spend(arguments[0].weight()));
  for (const Value& choice : arguments[0].list() ? *arguments[0].list() : Items{arguments[0]}) {
    HEARTH_ASSIGN(const MarkedText* affix, StringArgument(choice));
    if (HasAffix<kEnd>(*self.string(), *affix)) return Value::Of(true);
  }
  return Value::Of(false);
}

template <Ends kEnd>
Result<Value> WithoutAffix(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* affix, StringArgument(arguments[0]));
  const MarkedText& text = *self.string();
  if (!HasAffix<kEnd>(text, *affix)) return self;
  const size_t begin = kEnd == Ends::kLeft ? affix->size() : 0;
  return StringLike(self, text.Slice(begin, begin + text.size() - affix->size()));
}

Result<Value> SplitLeft(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* separator, StringArgument(arguments[0], /*optional=*/true));
  return PartsOf(self, Split(*self.string(), separator, Limit(arguments[1])));
}

Result<Value> SplitRight(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* separator, StringArgument(arguments[0]));
  return PartsOf(self, SplitFromRight(*self.string(), *separator, Limit(arguments[1])));
}

Result<Value> Lines(const Value& self, const Arguments&) {
  return PartsOf(self, SplitLines(*self.string()));
}

Result<Value> Replaced(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* from, StringArgument(arguments[0]));
  HEARTH_TRY(StringArgument(arguments[1]));
  MarkedText to;
  HEARTH_TRY((self.safe() ? PrintEscaped : Print)(arguments[1], to));
  HEARTH_ASSIGN(MarkedText text, Replace(*self.string(), from->text(), to, Limit(arguments[2])));
  return StringLike(self, std::move(text));
}

Result<Value> IndexOf(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* needle, StringArgument(arguments[0]));
  const std::string_view text = self.string()->text();
  const size_t at = FindText(text, needle->text());
  if (at == std::string_view::npos) return Value::Integer(-1);
  return Value::Integer(static_cast<int64_t>(CountCharacters(text.substr(0, at))));
}

Result<Value> Count(const Value& self, const Arguments& arguments) {
  HEARTH_ASSIGN(const MarkedText* needle, StringArgument(arguments[0]));
  HEARTH_ASSIGN(const Items pieces, Split(*self.string(), needle, -1));
  return Value::Integer(std::ssize(pieces) - 1);
}

Result<Value> Joined(const Value& self, const Arguments& arguments) {
  Budget& budget = arguments.budget;
  if (!self.safe()) return ApplyFilter("join", arguments[0], {budget, {self}});
  HEARTH_ASSIGN(const Value parts,
                ApplyFilter("map", arguments[0], {budget, {Value::String("e")}}));
  HEARTH_ASSIGN(const Value joined, ApplyFilter("join", parts, {budget, {self}}));
  return Value::Safe(*joined.string());
}

Result<Value> Formatted(const Value& self, const Arguments& arguments) {
  return FormatBraces(self, arguments.positional, arguments.named);
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", "", WithCase<Case::kCapitalized>},
    {"count", "sub", Count},
    {"endswith", "suffix", HasAnyAffix<Ends::kRight>, true},
    {"find", "sub", IndexOf},
    {"format", "*", Formatted},
    {"join", "iterable", Joined},
    {"lower", "", WithCase<Case::kLower>},
    {"lstrip", "chars", Stripped<Ends::kLeft>},
    {"removeprefix", "prefix", WithoutAffix<Ends::kLeft>},
    {"removesuffix", "suffix", WithoutAffix<Ends::kRight>},
    {"replace", "old new count", Replaced},
    {"rsplit", "sep maxsplit", SplitRight},
    {"rstrip", "chars", Stripped<Ends::kRight>},
    {"split", "sep maxsplit", SplitLeft},
    {"splitlines", "", Lines},
    {"startswith", "prefix", HasAnyAffix<Ends::kLeft>, true},
    {"strip", "chars", Stripped<Ends::kBoth>},
    {"title", "", WithCase<Case::kTitleMethod>},
    {"upper", "", WithCase<Case::kUpper>},
};

Result<Value> Get(const Value& self, const Arguments& arguments) {
  HEARTH_TRY(arguments.budget.Spend(self.dict()->size() * arguments[0].weight()));
  if (const Value* found = Find(*self.dict(), arguments[0])) return *found;
  return arguments.positional.size() > 1 ? arguments[1] : Value::Of(None{});
}

template <bool kKeys, bool kValues>
Result<Value> View(const Value& self, const Arguments&) {
  Items items;
  for (const auto& [key, value] : *self.dict()) {
    items.push_back(!kValues ? key : !kKeys ? value : Value::List({key, value}, ListKind::kTuple));
  }
  return Value::List(std::move(items));
}

constexpr Builtin kDictMethods[] = {
    {"get", "key default", Get, true},
    {"items", "", View<true, true>},
    {"keys", "", View<true, false>},
    {"values", "", View<false, true>},
};

}  // namespace

std::span<const Builtin> StringMethods() { return kStringMethods; }
std::span<const Builtin> DictMethods() { return kDictMethods; }

}  // namespace hearth::jinja
