#include "engine/tasks/generate/constraint/schema.h"

#include <fmt/ranges.h>

#include <cmath>

namespace hearth {

Types TypeOf(const Json& value) {
  if (value.is_number()) {
    const auto number = value.get<double>();
    return std::floor(number) == number ? json_type::kInteger : json_type::kFraction;
  }
  if (value.is_string()) return json_type::kString;
  if (value.is_array()) return json_type::kArray;
  if (value.is_object()) return json_type::kObject;
  return value.is_boolean() ? json_type::kBoolean : json_type::kNull;
}

std::string CanonicalText(const Json& value) {
  if (value.is_number()) return fmt::format("{}", value.get<long double>() + 0);
  if (value.is_primitive()) return Dump(value);
  std::vector<std::string> parts;
  for (const auto& entry : value.items())
    parts.push_back((value.is_object() ? Dump(entry.key()) : "") + CanonicalText(entry.value()));
  if (value.is_array()) return fmt::format("[{}]", fmt::join(parts, ","));
  std::ranges::sort(parts);
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

void Schema::SetValues(const std::vector<const Json*>& listed) {
  values.emplace();
  for (const Json* value : listed) {
    if (values->texts.insert(CanonicalText(*value)).second) values->listed.push_back(value);
  }
}

void Schema::SetProperty(const std::string& key, const Schema* schema) {
  if (properties.insert_or_assign(key, schema).second) keys.push_back(key);
}

Schema& SchemaStore::New(const std::string& place) {
  effort_.Spend((sizeof(Schema) + place.size()) / 16);
  return schemas_.emplace_back(Schema{place});
}

Schema& SchemaStore::OfTypes(Types types, const std::string& place) {
  Schema& schema = New(place);
  schema.has_own_keywords = true;
  schema.types = types;
  return schema;
}

const Schema* SchemaStore::Not(const Schema* schema) {
  if (schema == nullptr) return never();
  const auto [entry, added] = negations_.try_emplace(schema);
  if (added) {
    Schema& negation = New(schema->place);
    negation.none = {schema};
    entry->second = &negation;
  }
  return entry->second;
}

Result<const Automaton*> SchemaStore::AutomatonOf(const TextConditions& conditions) {
  for (const TextCondition& condition : conditions)
    effort_.Spend(1 + condition.pattern.size() / 64);
  auto known = automata_.find(conditions);
  if (known == automata_.end()) {
    HEARTH_ASSIGN(Automaton automaton, Automaton::Of(conditions, effort_));
    known = automata_.emplace(conditions, std::move(automaton)).first;
  }
  return &known->second;
}

Status SchemaStore::NotImplemented(const std::string& place, std::string_view what) const {
  if (enforces_all) return RefuseSchema(place, what);
  return {};
}

Failure RefuseSchema(const std::string& place, std::string_view what) {
  return Fail(ErrorCode::kInvalidArgument, "the schema at {:.200}: {:.200}", place, what);
}

}  // namespace hearth
