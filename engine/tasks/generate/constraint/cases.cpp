#include "engine/tasks/generate/constraint/cases.h"

#include <algorithm>

#include "engine/tasks/generate/constraint/validate.h"

namespace hearth {
namespace {

using json_type::kArray, json_type::kBoolean, json_type::kFraction, json_type::kInteger,
    json_type::kNull, json_type::kNumber, json_type::kObject, json_type::kString;

// How far into two objects' members a difference between them is looked for.
constexpr int kDeepestDifference = 3;

bool IsFalse(const Schema* schema) {
  return schema != nullptr && schema->all.size() == 1 && schema->all[0]->types == 0;
}

std::set<std::string> RequiredKeys(const Schemas& facets) {
  std::set<std::string> keys;
  for (const Schema* facet : facets) keys.insert(facet->required.begin(), facet->required.end());
  return keys;
}

// Without a `type`, other types would be valid too, but these are what the author has in mind.
Types IntendedTypes(const Case& found) {
  Types stated = 0;
  for (const Schema* facet : found.facets) {
    if (facet->states_type || facet->values) return found.types;
    stated |= facet->stated_types;
  }
  return stated != 0 ? stated & found.types : found.types;
}

bool HaveDisjointBounds(const Schemas& a, const Schemas& b, Types type) {
  NumberRange range;
  CountRange counts;
  for (const Schemas* facets : {&a, &b}) {
    for (const Schema* facet : *facets) {
      range.RaiseLow(facet->range.low);
      range.LowerHigh(facet->range.high);
      counts.Narrow(type == kString  ? facet->length
                    : type == kArray ? facet->items
                                     : facet->members);
    }
  }
  if ((type & kNumber) != 0) return range.is_empty();
  return (type & (kString | kArray | kObject)) != 0 && counts.least > counts.most;
}

}  // namespace

std::vector<std::string> NamedKeys(const Schemas& facets) {
  std::vector<std::string> keys;
  std::set<std::string_view> seen;
  const auto add = [&](const auto& names) {
    std::ranges::copy_if(names, std::back_inserter(keys),
                         [&](const std::string& key) { return seen.insert(key).second; });
  };
  for (const Schema* facet : facets) add(facet->keys);
  for (const Schema* facet : facets) add(facet->required);
  return keys;
}

// A model that may invent keys often does, so it may only where the author provided for them.
bool TakesOtherKeys(const Schemas& facets) {
  return std::ranges::none_of(facets, &Schema::lists_properties) ||
         std::ranges::any_of(facets, [](const Schema* facet) {
           return !facet->pattern_properties.empty() ||
                  (facet->other_properties != nullptr && !IsFalse(facet->other_properties));
         });
}

CaseFinder::Branch CaseFinder::With(Branch branch, const Schemas& schemas) {
  store_.effort().Spend(8 + 4 * branch.seen.size() + branch.undecided.size() / 2 +
                        branch.excluded.size() / 2);
  Schemas pending(schemas.rbegin(), schemas.rend());
  while (!pending.empty() && store_.effort().Spend(2)) {
    const Schema* schema = pending.back();
    pending.pop_back();
    if (schema == nullptr || !branch.seen.insert(schema).second) continue;
    store_.effort().Spend(
        (schema->none.size() + schema->any.size() + schema->keys.size() + schema->required.size()) /
        2);
    if (schema->has_own_keywords) branch.found.facets.push_back(schema);
    branch.found.types &= schema->types;
    pending.insert(pending.end(), schema->all.rbegin(), schema->all.rend());
    branch.excluded.insert(branch.excluded.end(), schema->none.begin(), schema->none.end());
    for (const Schema::Alternatives& alternatives : schema->any)
      branch.undecided.push_back(&alternatives);
  }
  return branch;
}

std::optional<std::vector<const Json*>> CaseFinder::ValuesOf(const Branch& branch) {
  const Schemas& facets = branch.found.facets;
  const Schema* shortest = nullptr;
  for (const Schema* facet : facets) {
    if (facet->values &&
        (shortest == nullptr || facet->values->listed.size() < shortest->values->listed.size()))
      shortest = facet;
  }
  if (shortest == nullptr) return std::nullopt;
  std::vector<const Json*> values;
  for (const Json* value : shortest->values->listed) {
    const auto fits_facet = [&](const Schema* facet) {
      return FitsOwnKeywords(*value, *facet, store_);
    };
    const auto fits = [&](const Schema* schema) { return Fits(*value, schema, store_); };
    if (std::ranges::all_of(facets, fits_facet) && std::ranges::none_of(branch.excluded, fits))
      values.push_back(value);
  }
  return values;
}

Schemas CaseFinder::SchemasOfMember(const Branch& branch, const std::string& key) {
  store_.effort().Spend(branch.found.facets.size());
  return hearth::SchemasOfMember(branch.found.facets, key, store_);
}

// True only if nothing that is generated for `ours` fits `theirs`. It may miss that.
bool CaseFinder::AreDisjoint(const Branch& ours, const Branch& theirs, int depth) {
  const Schemas &our_facets = ours.found.facets, &their_facets = theirs.found.facets;
  if (!store_.effort().Spend(our_facets.size() + their_facets.size())) return true;
  if (const auto values = ValuesOf(ours)) {
    return std::ranges::none_of(*values, [&](const Json* value) {
      return std::ranges::all_of(their_facets, [&](const Schema* facet) {
        return FitsOwnKeywords(*value, *facet, store_);
      });
    });
  }
  // In a branch that is not final, other facets may yet add types and keys.
  const bool is_final = depth == 0;
  Types shared = (is_final ? IntendedTypes(ours.found) : ours.found.types) & theirs.found.types;
  if (const auto values = ValuesOf(theirs)) {
    Types listed = 0;
    for (const Json* value : *values) listed |= TypeOf(*value);
    shared &= listed;
  }
  for (const Types type : {kInteger, kFraction, kString, kArray, kObject}) {
    if ((shared & type) != 0 && HaveDisjointBounds(our_facets, their_facets, type)) shared &= ~type;
  }
  if (shared != kObject || depth == kDeepestDifference) return shared == 0;
  std::set<std::string> keys = RequiredKeys(our_facets);
  keys.merge(RequiredKeys(their_facets));
  return std::ranges::any_of(keys, [&](const std::string& key) {
    return AreDisjoint(With({}, SchemasOfMember(ours, key)), With({}, SchemasOfMember(theirs, key)),
                       depth + 1);
  });
}

// The usual oneOf has constants, or objects that one constant member tells apart. Seeing that takes
// linear time, where comparing each two parts would not.
bool CaseFinder::HaveDistinctTags(const Schemas& parts) {
  std::vector<Branch> branches;
  for (const Schema* part : parts) branches.push_back(With({}, {part}));
  const auto are_distinct = [&](const auto& tags_of) {
    std::set<std::string> seen;
    return std::ranges::all_of(branches, [&](const Branch& branch) {
      const std::optional<std::vector<const Json*>> tags = tags_of(branch);
      return tags && std::ranges::all_of(*tags, [&](const Json* tag) {
               return seen.insert(CanonicalText(*tag)).second;
             });
    });
  };
  if (are_distinct([&](const Branch& branch) { return ValuesOf(branch); })) return true;
  return std::ranges::any_of(RequiredKeys(branches[0].found.facets), [&](const std::string& key) {
    return are_distinct([&](const Branch& branch) -> std::optional<std::vector<const Json*>> {
      const bool has_tag =
          store_.effort().Spend(branch.found.facets.size()) && branch.found.types == kObject &&
          std::ranges::any_of(branch.found.facets,
                              [&](const Schema* facet) { return facet->required.contains(key); });
      return has_tag ? ValuesOf(With({}, SchemasOfMember(branch, key))) : std::nullopt;
    });
  });
}

// Replaces the last excluded schema by each of the ways to fail it.
Status CaseFinder::Exclude(Branch branch, std::vector<Branch>& pending) {
  const Schema* excluded = branch.excluded.back();
  branch.excluded.pop_back();
  const Types types = IntendedTypes(branch.found);
  if (AreDisjoint(branch, With({}, {excluded}), 0)) {
    // The proof holds for these types only.
    branch.found.types = types;
    pending.push_back(std::move(branch));
    return {};
  }
  const auto [entry, added] = complements_.try_emplace(excluded);
  if (added) entry->second = ComplementOf(*excluded, store_);
  Complement complement = entry->second;
  if (excluded->other_properties != nullptr && (types & excluded->types & kObject) != 0) {
    const Schemas& facets = branch.found.facets;
    const bool is_map = std::ranges::none_of(facets, &Schema::lists_properties);
    if (is_map) complement.left_out.emplace_back("additionalProperties", kObject);
    for (const std::string& key : NamedKeys(facets)) {
      if (excluded->properties.contains(key) || !store_.effort().Spend(1)) continue;
      Schema& way = store_.OfTypes(kObject, excluded->place);
      way.required = {key};
      way.SetProperty(key, store_.Not(excluded->other_properties));
      complement.ways.push_back(&way);
    }
  }
  for (const auto& [keyword, about] : complement.left_out) {
    if ((about & types & excluded->types) == 0) continue;
    HEARTH_TRY(store_.NotImplemented(
        excluded->place,
        fmt::format("the keyword {} is not implemented under not or if, or as what "
                    "tells the parts of a oneOf apart",
                    keyword)));
    pending.push_back(std::move(branch));
    return {};
  }
  for (const Schema* way : complement.ways) {
    if ((way->types & types) != 0 && store_.effort().Spend(1))
      pending.push_back(With(branch, {way}));
  }
  return {};
}

Status CaseFinder::Split(Branch branch, std::vector<Branch>& pending, std::vector<Case>& cases) {
  if (branch.found.types == 0) return {};
  if (!branch.undecided.empty()) {
    const Schema::Alternatives* alternatives = branch.undecided.back();
    branch.undecided.pop_back();
    const Schemas& parts = alternatives->parts;
    const auto [overlap, added] = overlaps_.try_emplace(alternatives);
    if (added)
      overlap->second = alternatives->are_exclusive && parts.size() > 1 && !HaveDistinctTags(parts);
    for (size_t index = parts.size(); index-- > 0 && store_.effort().Spend(1);) {
      Branch& chosen = pending.emplace_back(With(branch, {parts[index]}));
      if (!overlap->second || !store_.effort().Spend(parts.size())) continue;
      for (size_t other = 0; other < parts.size(); ++other) {
        if (other != index) chosen.excluded.push_back(parts[other]);
      }
    }
    return {};
  }
  branch.found.values = ValuesOf(branch);
  if (branch.found.values) {
    std::erase_if(*branch.found.values,
                  [&](const Json* value) { return (TypeOf(*value) & branch.found.types) == 0; });
  } else if (!branch.excluded.empty()) {
    return Exclude(std::move(branch), pending);
  }
  branch.found.types = IntendedTypes(branch.found);
  cases.push_back(std::move(branch.found));
  return {};
}

Result<std::vector<Case>> CaseFinder::CasesOf(const Schemas& schemas) {
  std::vector<Case> cases;
  std::vector<Branch> pending;
  pending.push_back(With({}, schemas));
  while (!pending.empty()) {
    HEARTH_TRY(store_.effort().Check());
    Branch branch = std::move(pending.back());
    pending.pop_back();
    HEARTH_TRY(Split(std::move(branch), pending, cases));
  }
  HEARTH_TRY(store_.effort().Check());
  return cases;
}

Result<std::optional<std::vector<const Json*>>> CaseFinder::ListValues(const Schemas& schemas) {
  static const Json kWords[] = {true, false, nullptr};
  HEARTH_ASSIGN(const std::vector<Case> cases, CasesOf(schemas));
  std::vector<const Json*> values;
  for (const Case& each : cases) {
    if (each.values) {
      values.insert(values.end(), each.values->begin(), each.values->end());
      continue;
    }
    if ((each.types & ~(kBoolean | kNull)) != 0) return std::nullopt;
    for (const Json& word : kWords) {
      if ((TypeOf(word) & each.types) != 0) values.push_back(&word);
    }
  }
  Schema distinct;
  distinct.SetValues(values);
  return std::move(distinct.values->listed);
}

}  // namespace hearth
