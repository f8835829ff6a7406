#include "engine/tasks/generate/constraint/validate.h"

#include <algorithm>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

// Of schemas within schemas, which references can chain without a limit.
constexpr int kMaxValidationDepth = 256;

bool Meets(const std::string& text, const TextCondition& condition, SchemaStore& store) {
  const Result<const Automaton*> automaton = store.AutomatonOf({{condition.pattern}});
  return store.effort().Spend(text.size()) && automaton &&
         (*automaton)->Accepts(text) == condition.matches;
}

class Validator {
 public:
  explicit Validator(SchemaStore& store) : store_(store) {}

  bool Fits(const Json& value, const Schema* schema) {
    if (schema == nullptr) return true;
    if (depth_ == kMaxValidationDepth) store_.effort().Exhaust();
    if (!store_.effort().Spend(1)) return false;
    ++depth_;
    const auto fits = [&](const Schema* part) { return Fits(value, part); };
    const bool result =
        FitsOwnKeywords(value, *schema) && std::ranges::all_of(schema->all, fits) &&
        std::ranges::none_of(schema->none, fits) &&
        std::ranges::all_of(schema->any, [&](const Schema::Alternatives& alternatives) {
          return alternatives.are_exclusive ? std::ranges::count_if(alternatives.parts, fits) == 1
                                            : std::ranges::any_of(alternatives.parts, fits);
        });
    --depth_;
    return result;
  }

  bool FitsOwnKeywords(const Json& value, const Schema& schema) {
    if ((schema.types & TypeOf(value)) == 0) return false;
    if (schema.values && !schema.values->texts.contains(TextOf(value))) return false;
    if (value.is_number()) return FitsNumber(value.get<long double>(), schema);
    if (value.is_string()) return FitsString(value.get_ref<const std::string&>(), schema);
    if (value.is_array()) return FitsArray(value, schema);
    return !value.is_object() || FitsObject(value, schema);
  }

 private:
  std::string TextOf(const Json& value) {
    std::string text = CanonicalText(value);
    store_.effort().Spend(2 + text.size() / 4);
    return text;
  }

  static bool FitsNumber(long double number, const Schema& schema) {
    if (!schema.range.Contains(number)) return false;
    if (!schema.step) return true;
    const std::optional<Decimal> decimal = Decimal::Of(number);
    return decimal && decimal->IsMultipleOf(*schema.step);
  }

  bool FitsString(const std::string& text, const Schema& schema) {
    return store_.effort().Spend(text.size() / 16) &&
           schema.length.Contains(CountCharacters(text)) &&
           std::ranges::all_of(schema.patterns, [&](const TextCondition& condition) {
             return Meets(text, condition, store_);
           });
  }

  bool FitsArray(const Json& array, const Schema& schema) {
    std::set<std::string> seen;
    for (size_t index = 0; index < array.size() && store_.effort().Spend(1); ++index) {
      if (!Fits(array[index], SchemaOfItem(schema, index))) return false;
      if (schema.has_unique_items && !seen.insert(TextOf(array[index])).second) return false;
    }
    return schema.items.Contains(array.size());
  }

  bool FitsObject(const Json& object, const Schema& schema) {
    size_t required = 0;
    for (const auto& [key, value] : object.items()) {
      required += schema.required.count(key);
      if (!store_.effort().Spend(2) || !Fits(key, schema.property_names)) return false;
      for (const Schema* part : SchemasOfMember(schema, key, store_)) {
        if (!Fits(value, part)) return false;
      }
    }
    return required == schema.required.size() && schema.members.Contains(object.size());
  }

  SchemaStore& store_;
  int depth_ = 0;
};

}  // namespace

bool Fits(const Json& value, const Schema* schema, SchemaStore& store) {
  return Validator(store).Fits(value, schema);
}

bool FitsOwnKeywords(const Json& value, const Schema& schema, SchemaStore& store) {
  return store.effort().Spend(1) && Validator(store).FitsOwnKeywords(value, schema);
}

Schemas SchemasOfMember(const Schema& schema, const std::string& key, SchemaStore& store) {
  Schemas found;
  if (const auto listed = schema.properties.find(key); listed != schema.properties.end())
    found.push_back(listed->second);
  for (const auto& [pattern, part] : schema.pattern_properties) {
    if (Meets(key, {pattern}, store)) found.push_back(part);
  }
  if (found.empty() && schema.other_properties != nullptr) found.push_back(schema.other_properties);
  return found;
}

Schemas SchemasOfMember(const Schemas& facets, const std::string& key, SchemaStore& store) {
  Schemas all;
  for (const Schema* facet : facets)
    std::ranges::copy(SchemasOfMember(*facet, key, store), std::back_inserter(all));
  return all;
}

const Schema* SchemaOfItem(const Schema& schema, size_t index) {
  return index < schema.first_items.size() ? schema.first_items[index] : schema.later_items;
}

}  // namespace hearth
