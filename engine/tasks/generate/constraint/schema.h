// A JSON Schema, with its references resolved and the drafts' spellings made one.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "engine/tasks/generate/constraint/automaton.h"
#include "engine/tasks/generate/constraint/numbers.h"

namespace hearth {

// A set of kinds of value, as bits. JSON Schema's "number" is kInteger and kFraction.
using Types = uint8_t;
namespace json_type {
inline constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16,
                       kArray = 32, kObject = 64;
inline constexpr Types kNumber = kInteger | kFraction, kAll = 127;
}  // namespace json_type

Types TypeOf(const Json& value);

// The same text for values that JSON Schema counts as equal, such as 1 and 1.0.
std::string CanonicalText(const Json& value);

// Of a string's characters, an array's items or an object's members.
struct CountRange {
  int least = 0;
  int most = Grammar::kUnbounded;

  bool Contains(size_t count) const {
    return std::cmp_greater_equal(count, least) && std::cmp_less_equal(count, most);
  }
  void Narrow(const CountRange& other) {
    *this = {std::max(least, other.least), std::min(most, other.most)};
  }
  bool is_bounded() const { return *this != CountRange(); }

  auto operator<=>(const CountRange&) const = default;
};

struct Schema;
using Schemas = std::vector<const Schema*>;

// A null pointer to a schema allows any value.
struct Schema {
  struct Values {
    std::vector<const Json*> listed;
    std::set<std::string> texts;  // By CanonicalText.
  };
  struct Alternatives {
    Schemas parts;
    bool are_exclusive = false;  // A value must fit exactly one.
  };

  void SetValues(const std::vector<const Json*>& listed);
  void SetProperty(const std::string& key, const Schema* schema);

  std::string place;  // For messages.

  // Other schemas for the same value. They form no cycle.
  Schemas all;
  Schemas none;
  std::vector<Alternatives> any;

  bool has_own_keywords = false;  // Whether any of those below is set.
  Types types = json_type::kAll;
  // The types that the author has in mind: the `type`, or those that the keywords are about.
  Types stated_types = 0;
  bool states_type = false;
  std::optional<Values> values;

  NumberRange range;
  std::optional<Decimal> step;

  CountRange length;
  TextConditions patterns;
  std::string format;  // As a pattern.

  CountRange items;
  Schemas first_items;
  const Schema* later_items = nullptr;
  bool has_unique_items = false;

  CountRange members;
  std::vector<std::string> keys;  // Of `properties`, in the author's order.
  std::map<std::string, const Schema*> properties;
  std::vector<std::pair<std::string, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* property_names = nullptr;
  std::set<std::string> required;
  bool lists_properties = false;
};

// Owns the schemas of one request, and those derived from them.
class SchemaStore {
 public:
  explicit SchemaStore(Effort& effort) : effort_(effort) {}

  Effort& effort() const { return effort_; }

  // Refuses what no grammar here can enforce, unless the schema at hand is only advice.
  Status NotImplemented(const std::string& place, std::string_view what) const;
  bool enforces_all = true;

  Schema& New(const std::string& place);
  // For a schema that a keyword of its own will narrow.
  Schema& OfTypes(Types types, const std::string& place);
  const Schema* Not(const Schema* schema);
  const Schema* never() { return never_ != nullptr ? never_ : never_ = &OfTypes(0, "#"); }

  Result<const Automaton*> AutomatonOf(const TextConditions& conditions);

 private:
  Effort& effort_;
  std::deque<Schema> schemas_;
  const Schema* never_ = nullptr;
  std::map<const Schema*, const Schema*> negations_;
  std::map<TextConditions, Automaton> automata_;
};

Failure RefuseSchema(const std::string& place, std::string_view what);

}  // namespace hearth
