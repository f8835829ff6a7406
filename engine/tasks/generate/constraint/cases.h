// Multiplies out a schema's allOf, anyOf, oneOf and not. What is left are *cases*: lists of schemas
// whose own keywords must all hold.
#pragma once

#include "engine/tasks/generate/constraint/complement.h"
#include "engine/tasks/generate/constraint/schema.h"

namespace hearth {

struct Case {
  Schemas facets;
  Types types = json_type::kAll;
  // If a facet lists values: those that fit the whole case.
  std::optional<std::vector<const Json*>> values;

  auto operator<=>(const Case&) const = default;
};

class CaseFinder {
 public:
  explicit CaseFinder(SchemaStore& store) : store_(store) {}

  // A value fits all of `schemas` if it fits one of the cases.
  Result<std::vector<Case>> CasesOf(const Schemas& schemas);

  // The values that fit all of `schemas`, each once, if enums, booleans and null cover them.
  Result<std::optional<std::vector<const Json*>>> ListValues(const Schemas& schemas);

 private:
  struct Branch {
    Case found;
    std::set<const Schema*> seen;
    std::vector<const Schema::Alternatives*> undecided;
    Schemas excluded;
  };

  Branch With(Branch branch, const Schemas& schemas);
  Status Split(Branch branch, std::vector<Branch>& pending, std::vector<Case>& cases);
  Status Exclude(Branch branch, std::vector<Branch>& pending);
  std::optional<std::vector<const Json*>> ValuesOf(const Branch& branch);
  Schemas SchemasOfMember(const Branch& branch, const std::string& key);
  bool AreDisjoint(const Branch& ours, const Branch& theirs, int depth);
  bool HaveDistinctTags(const Schemas& parts);

  SchemaStore& store_;
  std::map<const Schema*, Complement> complements_;
  std::map<const Schema::Alternatives*, bool> overlaps_;
};

// The keys that the facets name: `properties` in their order, and then other required ones.
std::vector<std::string> NamedKeys(const Schemas& facets);

// Whether an object of these facets is given keys beyond NamedKeys.
bool TakesOtherKeys(const Schemas& facets);

}  // namespace hearth
