// The values of a template, which behave as Python's do. All but namespaces are immutable, as in
// the sandbox that transformers renders in, so a copy shares its contents.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "engine/base/result.h"
#include "engine/text/marked_text.h"

namespace hearth::jinja {

struct Statement;
class Value;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // In order of insertion.

struct Undefined {
  std::string_view name;  // For error messages; a view of the template.
};
struct None {};
// Owned by the interpreter, so that a namespace which contains itself does not leak.
struct Namespace {
  Entries* entries;
};
struct Function {
  std::string_view name;
};
struct Macro {
  const Statement* definition;
  uint64_t scope;
};
struct Loop {
  std::shared_ptr<const Items> items;
  size_t index;
};

// A generator is a list that is true even when empty.
enum class ListKind : uint8_t { kList, kTuple, kGenerator };

class Value {
 public:
  Value() = default;

  // For bool, int64_t, double, and the structs above other than Loop.
  template <class T>
  static Value Of(T scalar) {
    Value value;
    value.data_ = scalar;
    return value;
  }
  static Value Integer(int64_t number) { return Of(number); }
  static Value String(MarkedText text);
  static Value String(std::string_view text, bool marked = false);
  // The result of the filter `safe`: Python's Markup, which escapes any HTML that is added to it.
  static Value Safe(MarkedText text);
  static Value List(Items items, ListKind kind = ListKind::kList);
  static Value Dict(Entries entries);
  static Value LoopOver(const Value& list, size_t index);

  // Each is null if the value is of another type.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&data_);
  }
  const MarkedText* string() const { return Shared<MarkedText>(); }
  const Items* list() const { return Shared<Items>(); }
  const Entries* dict() const { return Shared<Entries>(); }

  // As in Python, a bool is an integer, and an integer is a number.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;

  bool undefined() const { return as<Undefined>() != nullptr; }
  bool absent() const { return undefined() || as<None>() != nullptr; }
  bool truthy() const;
  ListKind list_kind() const { return list_kind_; }
  bool safe() const { return safe_; }
  std::string_view type_name() const;

  // Roughly the value's size in bytes if nothing were shared, which bounds the work of visiting all
  // of it.
  size_t weight() const { return weight_; }
  int depth() const { return depth_; }

  bool operator==(const Value& other) const;

 private:
  static constexpr size_t kBaseWeight = 32;

  template <class T>
  const T* Shared() const {
    const auto* pointer = as<std::shared_ptr<const T>>();
    return pointer != nullptr ? pointer->get() : nullptr;
  }
  void Include(const Value& part);

  std::variant<Undefined, None, bool, int64_t, double, std::shared_ptr<const MarkedText>,
               std::shared_ptr<const Items>, std::shared_ptr<const Entries>, Namespace, Function,
               Macro, Loop>
      data_;
  size_t weight_ = kBaseWeight;
  int depth_ = 0;
  ListKind list_kind_ = ListKind::kList;
  bool safe_ = false;
};

// A string value that is safe if `source` is.
Value StringLike(const Value& source, MarkedText text);

// Null if there is no such key.
const Value* Find(const Entries& entries, const Value& key);
const Value* Find(const Entries& entries, std::string_view key);
void Set(Entries& entries, Value key, Value value);

// "cannot ACTION a list", or "'name' is undefined".
Failure Cannot(std::string_view action, const Value& value);

}  // namespace hearth::jinja
