#include "engine/text/jinja/value.h"

#include <algorithm>

namespace hearth::jinja {

Value Value::String(MarkedText text) {
  Value value;
  value.weight_ += text.size();
  value.data_ = std::make_shared<const MarkedText>(std::move(text));
  return value;
}

Value Value::String(std::string_view text, bool marked) { return String(MarkedText(text, marked)); }

Value Value::Safe(MarkedText text) {
  Value value = String(std::move(text));
  value.safe_ = true;
  return value;
}

Value Value::List(Items items, ListKind kind) {
  Value value;
  for (const Value& item : items) value.Include(item);
  value.data_ = std::make_shared<const Items>(std::move(items));
  value.list_kind_ = kind;
  return value;
}

Value Value::Dict(Entries entries) {
  Value value;
  for (const auto& [key, item] : entries) {
    value.Include(key);
    value.Include(item);
  }
  value.data_ = std::make_shared<const Entries>(std::move(entries));
  return value;
}

Value Value::LoopOver(const Value& list, size_t index) {
  Value value = Of(Loop{std::get<std::shared_ptr<const Items>>(list.data_), index});
  value.Include(list);
  return value;
}

void Value::Include(const Value& part) {
  weight_ += part.weight_;
  depth_ = std::max(depth_, part.depth_ + 1);
}

std::optional<int64_t> Value::integer() const {
  if (const auto* flag = as<bool>()) return *flag;
  if (const auto* number = as<int64_t>()) return *number;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* real = as<double>()) return *real;
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return std::nullopt;
}

bool Value::truthy() const {
  if (const auto real = number()) return *real != 0;
  if (string()) return !string()->empty();
  if (list()) return !list()->empty() || list_kind_ == ListKind::kGenerator;
  if (dict()) return !dict()->empty();
  return !absent();
}

std::string_view Value::type_name() const {
  constexpr std::string_view kNames[] = {"an undefined value",
                                         "none",
                                         "a boolean",
                                         "an integer",
                                         "a float",
                                         "a string",
                                         "a list",
                                         "a mapping",
                                         "a namespace",
                                         "a function",
                                         "a macro",
                                         "a loop"};
  static_assert(std::size(kNames) == std::variant_size_v<decltype(data_)>);
  return kNames[data_.index()];
}

bool Value::operator==(const Value& other) const {
  if (integer() && other.integer()) return integer() == other.integer();
  if (number()) return number() == other.number();
  if (data_.index() != other.data_.index()) return false;
  if (string()) return string()->text() == other.string()->text();
  if (list()) return list_kind_ == other.list_kind_ && *list() == *other.list();
  if (dict()) {
    return dict()->size() == other.dict()->size() &&
           std::ranges::all_of(*dict(), [&](const auto& entry) {
             const Value* theirs = Find(*other.dict(), entry.first);
             return theirs != nullptr && *theirs == entry.second;
           });
  }
  if (as<Namespace>()) return as<Namespace>()->entries == other.as<Namespace>()->entries;
  return absent();
}

Value StringLike(const Value& source, MarkedText text) {
  return source.safe() ? Value::Safe(std::move(text)) : Value::String(std::move(text));
}

const Value* Find(const Entries& entries, const Value& key) {
  for (const auto& entry : entries) {
    if (entry.first == key) return &entry.second;
  }
  return nullptr;
}

const Value* Find(const Entries& entries, std::string_view key) {
  for (const auto& entry : entries) {
    if (entry.first.string() && entry.first.string()->text() == key) return &entry.second;
  }
  return nullptr;
}

void Set(Entries& entries, Value key, Value value) {
  for (auto& entry : entries) {
    if (entry.first != key) continue;
    entry.second = std::move(value);
    return;
  }
  entries.emplace_back(std::move(key), std::move(value));
}

Failure Cannot(std::string_view action, const Value& value) {
  if (value.undefined() && !value.as<Undefined>()->name.empty()) {
    return Fail(ErrorCode::kInvalidArgument, "'{}' is undefined", value.as<Undefined>()->name);
  }
  return Fail(ErrorCode::kInvalidArgument, "cannot {} {}", action, value.type_name());
}

}  // namespace hearth::jinja
