#include "engine/tasks/generate/constraint/schema_rules.h"

#include <algorithm>

#include "engine/tasks/generate/constraint/validate.h"
#include "engine/text/token_codes.h"

namespace hearth {
namespace {

using json_type::kAll, json_type::kArray, json_type::kBoolean, json_type::kFraction,
    json_type::kInteger, json_type::kNull, json_type::kNumber, json_type::kObject,
    json_type::kString;

// Unique items come in any order only up to this many, since each subset of them needs rules.
constexpr size_t kMostItemsInAnyOrder = 8;
// Likewise for the keys of arguments. A request may have a hundred such objects.
constexpr size_t kMostKeysInAnyOrder = 5;

CountRange Narrowest(const Schemas& facets, CountRange Schema::*counts) {
  CountRange range;
  for (const Schema* facet : facets) range.Narrow(facet->*counts);
  return range;
}

Schemas SchemasOfItem(const Schemas& facets, size_t index) {
  Schemas schemas;
  for (const Schema* facet : facets) schemas.push_back(SchemaOfItem(*facet, index));
  return schemas;
}

Schemas SchemasOfKeys(const Schemas& facets) {
  Schemas schemas;
  for (const Schema* facet : facets) {
    if (facet->property_names != nullptr) schemas.push_back(facet->property_names);
  }
  return schemas;
}

bool IsRequired(const Schemas& facets, const std::string& key) {
  return std::ranges::any_of(facets,
                             [&](const Schema* facet) { return facet->required.contains(key); });
}

}  // namespace

SchemaRules::SchemaRules(Grammar& grammar, SchemaStore& store, Notation notation,
                         ArgumentFrames frames, bool takes_any_order)
    : grammar_(grammar),
      store_(store),
      cases_(store),
      syntax_(grammar, std::move(notation)),
      frames_(std::move(frames)),
      takes_any_order_(takes_any_order) {
  for (const ArgumentFrames::Frame& frame : frames_.frames) {
    Schema& limits = store.OfTypes(frame.types, "#");
    for (const std::string& end : frame.text_ends) {
      if (!HasTokenCode(end)) limits.patterns.insert({EscapedForPattern(end), false});
    }
    frame_limits_.push_back(&limits);
  }
}

// A rule is built after the one that uses it, so a schema may refer to itself.
Rule SchemaRules::Later(Schemas schemas, Use use) {
  store_.effort().Spend(4 + schemas.size());
  std::erase(schemas, nullptr);
  const auto [entry, added] = rules_.try_emplace({std::move(schemas), use});
  if (added) {
    entry->second = grammar_.Choice({});
    unbuilt_.emplace_back(entry);
  }
  return entry->second;
}

Status SchemaRules::CheckSize() const {
  if (!grammar_.is_too_large()) return store_.effort().Check();
  return Fail(ErrorCode::kResourceExhausted, "the schema passes the limit of {} rules",
              Grammar::kMaxRules);
}

Result<Rule> SchemaRules::Complete(Rule root) {
  while (!unbuilt_.empty()) {
    const auto& [wanted, choice] = *unbuilt_.back();
    const auto& [schemas, use] = wanted;
    unbuilt_.pop_back();
    HEARTH_ASSIGN(const std::vector<Case> cases, cases_.CasesOf(schemas));
    std::vector<const Json*> values;
    for (const Case& found : cases) {
      if (found.values) {
        values.insert(values.end(), found.values->begin(), found.values->end());
        continue;
      }
      const auto [entry, added] = case_rules_.try_emplace({found, use});
      if (added) {
        HEARTH_ASSIGN(entry->second, RuleOf(found, use));
      }
      grammar_.Extend(choice, entry->second);
      HEARTH_TRY(CheckSize());
    }
    if (!values.empty()) grammar_.Extend(choice, OneOf(values, use));
    HEARTH_TRY(CheckSize());
  }
  return root;
}

Rule SchemaRules::OneOf(std::span<const Json* const> values, Use use) {
  std::vector<std::string> texts;
  for (const Json* value : values) {
    std::vector<std::string> spellings;
    if (use == Use::kRawText || use == Use::kBareKey) {
      if (value->is_string()) spellings.push_back(*value);
    } else if (use == Use::kValue || (value->is_object() && frames_.frames.empty())) {
      spellings = syntax_.Spellings(*value);
    }
    for (std::string& text : spellings) {
      if (store_.effort().Spend(2 + text.size())) texts.push_back(std::move(text));
    }
  }
  return grammar_.OneOf(std::move(texts));
}

Result<Rule> SchemaRules::RuleOf(const Case& found, Use use) {
  const Types types = found.types & (use == Use::kValue       ? kAll
                                     : use == Use::kArguments ? kObject
                                                              : kString);
  std::vector<Rule> parts;
  for (const auto& [type, word, in_python] : {std::tuple{kNull, "null", "None"},
                                              {kBoolean, "true", "True"},
                                              {kBoolean, "false", "False"}}) {
    if ((types & type) == 0) continue;
    parts.push_back(grammar_.Literal(word));
    if (syntax_.notation().takes_python_words) parts.push_back(grammar_.Literal(in_python));
  }
  if ((types & kNumber) != 0) {
    HEARTH_ASSIGN(parts.emplace_back(), Number(found));
  }
  if ((types & kString) != 0) {
    HEARTH_ASSIGN(parts.emplace_back(), String(found.facets, use));
  }
  if ((types & kArray) != 0) {
    HEARTH_ASSIGN(parts.emplace_back(), Array(found.facets));
  }
  if ((types & kObject) != 0) {
    HEARTH_ASSIGN(parts.emplace_back(),
                  Object(found.facets, use == Use::kArguments && !frames_.frames.empty()));
  }
  return grammar_.Choice(std::move(parts));
}

Result<Rule> SchemaRules::Number(const Case& found) {
  NumberSet set{.has_integers = (found.types & kInteger) != 0,
                .has_fractions = (found.types & kFraction) != 0};
  for (const Schema* facet : found.facets) {
    set.range.RaiseLow(facet->range.low);
    set.range.LowerHigh(facet->range.high);
    if (!facet->step) continue;
    set.step = set.step ? set.step->CommonMultiple(*facet->step) : facet->step;
    if (!set.step)
      return RefuseSchema(facet->place,
                          "the multipleOf values have no common multiple of up to 18 digits");
  }
  if (set == NumberSet()) return syntax_.number();
  const auto [entry, added] = numbers_.try_emplace(set);
  if (added) entry->second = NumbersIn(grammar_, set, store_.effort());
  return entry->second;
}

Result<Rule> SchemaRules::String(const Schemas& facets, Use use) {
  const Notation& notation = syntax_.notation();
  const bool is_quoted = use != Use::kRawText && use != Use::kBareKey;
  const bool escapes = is_quoted && notation.escapes;
  const CountRange length = Narrowest(facets, &Schema::length);
  TextConditions conditions, formats;
  for (const Schema* facet : facets) {
    conditions.insert(facet->patterns.begin(), facet->patterns.end());
    if (!facet->format.empty()) formats.insert({facet->format});
  }
  if (escapes && conditions.empty() && formats.empty()) return syntax_.EscapedString(length);

  const bool has_pattern = std::ranges::any_of(conditions, &TextCondition::matches);
  if (length.least > 0) conditions.insert({fmt::format("^[^]{{{}}}", length.least)});
  if (use == Use::kBareKey) {
    conditions.insert({std::string(kBareKeyPattern)});
  } else if (is_quoted && !escapes && !HasTokenCode(notation.quote)) {
    conditions.insert({EscapedForPattern(notation.quote), false});
  }
  formats.insert(conditions.begin(), conditions.end());
  HEARTH_ASSIGN(const Automaton* automaton, store_.AutomatonOf(formats));
  // A pattern may spell a format out in a way of its own, as zod's for a time with no offset does.
  if (has_pattern && automaton->states[0].distance > std::min(length.most, Automaton::kNever - 1)) {
    HEARTH_ASSIGN(automaton, store_.AutomatonOf(conditions));
  }
  const auto [entry, added] = texts_.try_emplace({automaton, length.most, is_quoted});
  if (added) {
    for (const Automaton::State& state : automaton->states)
      store_.effort().Spend(state.edges.size());
    entry->second = escapes
                        ? syntax_.EscapedString(*automaton, length.most)
                        : syntax_.RawText(*automaton, length.most, is_quoted ? notation.quote : "");
  }
  return entry->second;
}

Result<Rule> SchemaRules::Array(const Schemas& facets) {
  const CountRange count = Narrowest(facets, &Schema::items);
  if (count.most > 1 && std::ranges::any_of(facets, &Schema::has_unique_items)) {
    HEARTH_ASSIGN(const std::optional<Rule> items, UniqueItems(facets, count));
    if (items) return syntax_.Enclosed("[]", *items, count.least == 0);
  }
  std::vector<Rule> first;
  for (const Schema* facet : facets) {
    while (first.size() < facet->first_items.size() && store_.effort().Spend(1))
      first.push_back(Later(SchemasOfItem(facets, first.size()), Use::kValue));
  }
  const Rule rest = Later(SchemasOfItem(facets, first.size()), Use::kValue);
  return syntax_.Enclosed("[]", syntax_.Items(first, rest, count), count.least == 0);
}

Result<std::optional<Rule>> SchemaRules::UniqueItems(const Schemas& facets, CountRange count) {
  HEARTH_ASSIGN(const auto values, cases_.ListValues(SchemasOfItem(facets, 0)));
  if (!values ||
      std::ranges::any_of(facets, [](auto* facet) { return !facet->first_items.empty(); })) {
    HEARTH_TRY(store_.NotImplemented(
        (*std::ranges::find_if(facets, &Schema::has_unique_items))->place,
        "the keyword uniqueItems is implemented only for items that are an enum"));
    return std::nullopt;
  }
  std::vector<JsonSyntax::Element> items;
  for (const Json* value : *values) items.push_back({OneOf({&value, 1}, Use::kValue)});
  if (items.size() <= kMostItemsInAnyOrder)
    return syntax_.InAnyOrder(items, count, syntax_.comma());
  return syntax_.InOrder(items, std::nullopt, count, syntax_.comma());
}

Rule SchemaRules::Member(Rule key, const Schemas& value, bool in_frames) {
  if (!in_frames) return syntax_.Member(key, Later(value, Use::kValue));
  Grammar& g = grammar_;
  std::vector<Rule> parts;
  for (size_t index = 0; index < frames_.frames.size(); ++index) {
    const ArgumentFrames::Frame& frame = frames_.frames[index];
    Schemas limited = value;
    limited.push_back(frame_limits_[index]);
    const Rule written =
        Later(std::move(limited), frame.text_ends.empty() ? Use::kValue : Use::kRawText);
    // Around raw text, a frame's white space could not be told from the text's own.
    const auto around = [&](const std::string& marker) {
      return frame.text_ends.empty() ? g.LooseLiteral(marker) : g.Literal(marker);
    };
    parts.push_back(g.Sequence({g.LooseLiteral(frame.before_key), key, around(frame.after_key),
                                written, around(frame.after_value)}));
  }
  return g.Choice(std::move(parts));
}

Rule SchemaRules::InSomeOrder(std::span<const JsonSyntax::Element> members,
                              std::optional<Rule> others, CountRange count, Rule separator) {
  if (!takes_any_order_ || count.is_bounded() || members.empty())
    return syntax_.InOrder(members, others, count, separator);
  const Rule named = members.size() <= kMostKeysInAnyOrder
                         ? syntax_.InAnyOrder(members, count, separator)
                         : syntax_.RequiredInOrder(members, separator);
  const JsonSyntax::Element all{named,
                                std::ranges::any_of(members, &JsonSyntax::Element::required)};
  return syntax_.InOrder({&all, 1}, others, count, separator);
}

// A member whose key is not among `named`. The key matches one of the patternProperties, or none.
Rule SchemaRules::OtherMembers(const Schemas& facets, const std::vector<std::string>& named,
                               bool in_frames) {
  std::set<std::string> patterns;
  for (const Schema* facet : facets) {
    for (const auto& entry : facet->pattern_properties) patterns.insert(entry.first);
  }
  std::string names;
  for (const std::string& key : named) names += "|" + EscapedForPattern(key);
  const auto member = [&](const std::string* matched) {
    Schema& key = store_.OfTypes(kString, "#");
    key.states_type = true;
    key.all = SchemasOfKeys(facets);
    if (!named.empty()) key.patterns.insert({fmt::format("^({})$", names.substr(1)), false});
    for (const std::string& pattern : patterns) key.patterns.insert({pattern, &pattern == matched});
    for (const TextCondition& condition : key.patterns)
      store_.effort().Spend(8 + condition.pattern.size() / 16);
    Schemas value;
    for (const Schema* facet : facets) {
      const auto& own = facet->pattern_properties;
      const auto found = std::ranges::find_if(
          own, [&](const auto& entry) { return matched != nullptr && entry.first == *matched; });
      value.push_back(found != own.end() ? found->second : facet->other_properties);
    }
    const bool is_bare = in_frames || !syntax_.notation().quotes_keys;
    return Member(Later({&key}, is_bare ? Use::kBareKey : Use::kValue), value, in_frames);
  };
  std::vector<Rule> parts = {member(nullptr)};
  for (const std::string& pattern : patterns) {
    if (store_.effort().Spend(1)) parts.push_back(member(&pattern));
  }
  return grammar_.Choice(std::move(parts));
}

Result<Rule> SchemaRules::Object(const Schemas& facets, bool in_frames) {
  std::vector<std::string> keys = NamedKeys(facets);
  bool takes_others = TakesOtherKeys(facets);
  const Schemas key_schemas = SchemasOfKeys(facets);
  if (takes_others && !key_schemas.empty()) {
    // Keys that can be listed are, so that none comes twice.
    HEARTH_ASSIGN(const auto listed, cases_.ListValues(key_schemas));
    const std::set<std::string> named(keys.begin(), keys.end());
    for (const Json* key : listed.value_or(std::vector<const Json*>())) {
      if (key->is_string() && !named.contains(*key)) keys.push_back(*key);
    }
    takes_others = !listed;
  }
  std::vector<JsonSyntax::Element> members;
  for (const std::string& key : keys) {
    HEARTH_TRY(CheckSize());
    store_.effort().Spend(2 * facets.size() + key.size() / 2);
    const Schemas value = SchemasOfMember(facets, key, store_);
    const Json name = key;
    const auto fits = [&](const Schema* names) { return Fits(name, names, store_); };
    const Rule written =
        OneOf(std::array{&name},
              in_frames || !syntax_.notation().quotes_keys ? Use::kBareKey : Use::kValue);
    members.push_back({std::ranges::all_of(key_schemas, fits) ? Member(written, value, in_frames)
                                                              : grammar_.Choice({}),
                       IsRequired(facets, key)});
  }
  const CountRange count = Narrowest(facets, &Schema::members);
  const auto required = std::ranges::count_if(members, &JsonSyntax::Element::required);
  // A grammar cannot keep a key of the model's own from coming twice.
  if (takes_others && count.least > required + 1) {
    HEARTH_TRY(store_.NotImplemented(
        (*std::ranges::max_element(facets, {}, [](auto* facet) { return facet->members.least; }))
            ->place,
        "the keyword minProperties is not implemented for more than one key that the schema does "
        "not name"));
  }
  const std::optional<Rule> others =
      takes_others ? std::optional(OtherMembers(facets, keys, in_frames)) : std::nullopt;
  const bool may_be_empty = required == 0 && count.least == 0;
  const Rule inside =
      InSomeOrder(members, others, count,
                  in_frames ? grammar_.LooseLiteral(frames_.separator) : syntax_.comma());
  if (!in_frames) return syntax_.Enclosed("{}", inside, may_be_empty);
  return may_be_empty ? grammar_.Optional(inside) : inside;
}

}  // namespace hearth
