#include <algorithm>
#include <numeric>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/jinja/print.h"
#include "engine/text/jinja/strings.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

Value Generator(Items items) { return Value::List(std::move(items), ListKind::kGenerator); }

Result<Items> ItemsOf(const Value& value, Budget& budget) {
  HEARTH_ASSIGN(const Value list, Iterate(value, budget));
  return *list.list();
}

// Follows a path such as "function.name" or 0. Without a path, gives the item itself.
Result<Value> Follow(Value item, const Value& path, Budget& budget) {
  if (path.absent()) return item;
  if (!path.string()) return Item(item, path, budget);
  const MarkedText dot(".");
  HEARTH_ASSIGN(const Items parts, Split(*path.string(), &dot, -1));
  for (const Value& part : parts) {
    HEARTH_ASSIGN(const Value key, ApplyFilter("int", part, {budget, {part}}));
    HEARTH_ASSIGN(item, Item(item, key, budget));
  }
  return item;
}

// What each item is sorted or compared by.
Result<Items> KeysOf(const Items& items, const Value& path, const Value& case_sensitive,
                     Budget& budget) {
  Items keys;
  for (const Value& item : items) {
    HEARTH_ASSIGN(Value key, Follow(item, path, budget));
    const bool folds = key.string() && !case_sensitive.truthy();
    keys.push_back(folds ? Value::String(ChangeCase(*key.string(), Case::kLower)) : std::move(key));
  }
  return keys;
}

Result<Value> Sorted(const Value& value, const Value& path, const Value& case_sensitive,
                     bool descending, Budget& budget) {
  HEARTH_ASSIGN(const Items items, ItemsOf(value, budget));
  HEARTH_ASSIGN(const Items keys, KeysOf(items, path, case_sensitive, budget));
  // Checked first, since a sort needs an order that never fails.
  for (size_t i = 0; i < keys.size() && keys.size() > 1; ++i) {
    HEARTH_TRY(Compare("<", keys[0], keys[i], budget));
    if (keys[i].number() != keys[i].number()) return Cannot("sort NaN, which is", keys[i]);
  }
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t first, size_t second) {
    const Value& a = keys[descending ? second : first];
    const Value& b = keys[descending ? first : second];
    return a.string() ? a.string()->text() < b.string()->text() : a.number() < b.number();
  });
  Items sorted;
  sorted.reserve(order.size());
  for (const size_t index : order) sorted.push_back(items[index]);
  return Value::List(std::move(sorted));
}

Result<Value> Sort(const Value& value, const Arguments& arguments) {
  return Sorted(value, arguments[2], arguments[1], arguments[0].truthy(), arguments.budget);
}

Result<Value> Pairs(const Value& value, const Arguments& arguments) {
  if (value.undefined()) return Generator({});
  if (!value.dict()) return Cannot("take the items of", value);
  HEARTH_ASSIGN(const Value pairs, CallMethod("items", value, {arguments.budget}));
  return Generator(*pairs.list());
}

Result<Value> DictSort(const Value& value, const Arguments& arguments) {
  if (!value.dict()) return Cannot("take the items of", value);
  HEARTH_ASSIGN(const Value pairs, Pairs(value, arguments));
  const Value position = Value::Integer(arguments[1] == Value::String("value"));
  return Sorted(pairs, position, arguments[0], arguments[2].truthy(), arguments.budget);
}

template <bool kLargest>
Result<Value> Extreme(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Value sorted,
                Sorted(value, arguments[1], arguments[0], kLargest, arguments.budget));
  return Item(sorted, Value::Integer(0), arguments.budget);
}

Result<Value> Unique(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Items items, ItemsOf(value, arguments.budget));
  HEARTH_ASSIGN(const Items keys, KeysOf(items, arguments[1], arguments[0], arguments.budget));
  Items kept;
  for (size_t i = 0; i < items.size(); ++i) {
    size_t first = 0;
    while (first < i && keys[first] != keys[i]) ++first;
    HEARTH_TRY(arguments.budget.Spend(first * keys[i].weight()));
    if (first == i) kept.push_back(items[i]);
  }
  return Generator(std::move(kept));
}

Result<Value> Length(const Value& value, const Arguments& arguments) {
  if (value.list()) return Value::Integer(std::ssize(*value.list()));
  if (value.dict()) return Value::Integer(std::ssize(*value.dict()));
  if (value.undefined()) return Value::Integer(0);
  if (!value.string()) return Cannot("take the length of", value);
  HEARTH_TRY(arguments.budget.Spend(value.weight()));
  return Value::Integer(static_cast<int64_t>(CountCharacters(value.string()->text())));
}

template <int kIndex>
Result<Value> ItemAt(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Value items, value.string() ? value : Iterate(value, arguments.budget));
  HEARTH_ASSIGN(Value item, Item(items, Value::Integer(kIndex), arguments.budget));
  // Jinja takes the first by iterating, which gives plain characters even of a safe string.
  return kIndex == 0 && value.safe() && item.string() ? Value::String(*item.string()) : item;
}

Result<Value> List(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(Items items, ItemsOf(value, arguments.budget));
  HEARTH_TRY(arguments.budget.Spend(items.size() * sizeof(Value)));
  return Value::List(std::move(items));
}

Result<Value> Reverse(const Value& value, const Arguments& arguments) {
  const Value none = Value::Of(None{});
  HEARTH_ASSIGN(const Value items, value.string() ? value : Iterate(value, arguments.budget));
  HEARTH_ASSIGN(Value reversed, Slice(items, none, none, Value::Integer(-1), arguments.budget));
  return reversed.list() ? Generator(*reversed.list()) : std::move(reversed);
}

Result<Value> Join(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Items items, ItemsOf(value, arguments.budget));
  MarkedText text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) HEARTH_TRY(Print(arguments[0], text));
    HEARTH_ASSIGN(const Value part, Follow(items[i], arguments[1], arguments.budget));
    HEARTH_TRY(Print(part, text));
  }
  return Value::String(std::move(text));
}

Result<Value> Sum(const Value& value, const Arguments& arguments) {
  HEARTH_ASSIGN(const Items items, ItemsOf(value, arguments.budget));
  Value sum = arguments[1].undefined() ? Value::Integer(0) : arguments[1];
  for (const Value& item : items) {
    HEARTH_ASSIGN(const Value term, Follow(item, arguments[0], arguments.budget));
    HEARTH_ASSIGN(sum, Arithmetic("+", sum, term, arguments.budget));
  }
  return sum;
}

// What is left for the filter or test that the argument at `index` names.
Arguments After(const Arguments& arguments, size_t index) {
  const auto rest = std::span(arguments.positional).subspan(index + 1);
  return {arguments.budget, {rest.begin(), rest.end()}, arguments.named};
}

Result<Value> Map(const Value& value, const Arguments& arguments) {
  const Value* path = arguments.positional.empty() ? Find(arguments.named, "attribute") : nullptr;
  if (path == nullptr && !arguments[0].string()) return Cannot("map by", arguments[0]);
  const Value* fallback = path != nullptr ? Find(arguments.named, "default") : nullptr;
  HEARTH_ASSIGN(Items items, ItemsOf(value.truthy() ? value : Value(), arguments.budget));
  size_t weight = 0;
  for (Value& item : items) {
    HEARTH_ASSIGN(item,
                  path ? Follow(item, *path, arguments.budget)
                       : ApplyFilter(arguments[0].string()->text(), item, After(arguments, 0)));
    if (item.undefined() && fallback != nullptr && !fallback->absent()) item = *fallback;
    HEARTH_TRY(CheckWeight(weight += item.weight()));
  }
  return Generator(std::move(items));
}

template <bool kKeep, bool kByAttribute>
Result<Value> Select(const Value& value, const Arguments& arguments) {
  constexpr size_t kTestIndex = kByAttribute ? 1 : 0;
  const Value& test = arguments[kTestIndex];
  if (!test.undefined() && !test.string()) return Cannot("select by", test);
  HEARTH_ASSIGN(const Items items, ItemsOf(value.truthy() ? value : Value(), arguments.budget));
  HEARTH_TRY(arguments.budget.Spend(items.size() * sizeof(Value)));
  Items kept;
  for (const Value& item : items) {
    HEARTH_ASSIGN(Value key, Follow(item, kByAttribute ? arguments[0] : Value(), arguments.budget));
    if (test.string()) {
      HEARTH_ASSIGN(key, ApplyTest(test.string()->text(), key, After(arguments, kTestIndex)));
    }
    if (key.truthy() == kKeep) kept.push_back(item);
  }
  return Generator(std::move(kept));
}

constexpr Builtin kSequenceFilters[] = {
    {"count", "", Length, true},
    {"dictsort", "case_sensitive by reverse", DictSort},
    {"first", "", ItemAt<0>, true},
    {"items", "", Pairs},
    {"join", "d attribute", Join},
    {"last", "", ItemAt<-1>, true},
    {"length", "", Length, true},
    {"list", "", List, true},
    {"map", "*", Map},
    {"max", "case_sensitive attribute", Extreme<true>},
    {"min", "case_sensitive attribute", Extreme<false>},
    {"reject", "*", Select<false, false>, true},
    {"rejectattr", "*", Select<false, true>, true},
    {"reverse", "", Reverse, true},
    {"select", "*", Select<true, false>, true},
    {"selectattr", "*", Select<true, true>, true},
    {"sort", "reverse case_sensitive attribute", Sort},
    {"sum", "attribute start", Sum},
    {"unique", "case_sensitive attribute", Unique},
};

}  // namespace

std::span<const Builtin> SequenceFilters() { return kSequenceFilters; }

}  // namespace hearth::jinja
