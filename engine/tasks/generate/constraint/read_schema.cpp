#include "engine/tasks/generate/constraint/read_schema.h"

#include <algorithm>

#include "engine/tasks/generate/constraint/formats.h"
#include "engine/tasks/generate/constraint/references.h"

namespace hearth {
namespace {

using json_type::kAll, json_type::kArray, json_type::kBoolean, json_type::kInteger,
    json_type::kNull, json_type::kNumber, json_type::kObject, json_type::kString;

// Keywords that say nothing about which values are valid.
constexpr std::string_view kNotes[] = {"$anchor",
                                       "$comment",
                                       "$defs",
                                       "$id",
                                       "$schema",
                                       "contentMediaType",
                                       "contentSchema",
                                       "default",
                                       "definitions",
                                       "deprecated",
                                       "description",
                                       "discriminator",
                                       "enumDescriptions",
                                       "enumNames",
                                       "example",
                                       "examples",
                                       "externalDocs",
                                       "id",
                                       "markdownDescription",
                                       "propertyOrdering",
                                       "readOnly",
                                       "title",
                                       "writeOnly",
                                       "xml"};

constexpr std::string_view kOfOtherSchemas[] = {
    "$ref", "allOf",   "anyOf", "dependencies", "dependentRequired", "dependentSchemas",
    "else", "extends", "if",    "not",          "nullable",          "oneOf",
    "then"};

// Each keyword about the value itself, and the types that it is about.
constexpr std::pair<std::string_view, Types> kOwnKeywords[] = {{"additionalItems", kArray},
                                                               {"additionalProperties", kObject},
                                                               {"const", 0},
                                                               {"contentEncoding", kString},
                                                               {"divisibleBy", kNumber},
                                                               {"enum", 0},
                                                               {"exclusiveMaximum", kNumber},
                                                               {"exclusiveMinimum", kNumber},
                                                               {"format", kString},
                                                               {"items", kArray},
                                                               {"maxItems", kArray},
                                                               {"maxLength", kString},
                                                               {"maxProperties", kObject},
                                                               {"maximum", kNumber},
                                                               {"minItems", kArray},
                                                               {"minLength", kString},
                                                               {"minProperties", kObject},
                                                               {"minimum", kNumber},
                                                               {"multipleOf", kNumber},
                                                               {"pattern", kString},
                                                               {"patternProperties", kObject},
                                                               {"prefixItems", kArray},
                                                               {"properties", kObject},
                                                               {"propertyNames", kObject},
                                                               {"required", kObject},
                                                               {"type", 0},
                                                               {"uniqueItems", kArray}};

constexpr std::pair<std::string_view, Types> kTypeNames[] = {
    {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
    {"string", kString}, {"array", kArray},     {"object", kObject},   {"any", kAll}};

// OpenAPI's and schemars' formats for integers.
constexpr std::tuple<std::string_view, long double, long double> kIntegerFormats[] = {
    {"int8", INT8_MIN, INT8_MAX}, {"uint8", 0, UINT8_MAX},         {"int16", INT16_MIN, INT16_MAX},
    {"uint16", 0, UINT16_MAX},    {"int32", INT32_MIN, INT32_MAX}, {"uint32", 0, UINT32_MAX}};

Result<std::set<std::string>> Names(const Json& list, const std::string& place) {
  if (!std::all_of(list.begin(), list.end(), std::mem_fn(&Json::is_string)))
    return RefuseSchema(place, "it requires what is not a name");
  return std::set<std::string>(list.begin(), list.end());
}

class SchemaReader {
 public:
  SchemaReader(const Json& document, SchemaStore& store) : store_(store), references_(document) {}

  // Each schema waits its turn, so that a long chain of references does not recurse.
  Result<const Schema*> ReadAll(const Json& document) {
    const Schema* root = Later(document, "#");
    for (size_t next = 0; next < unread_.size(); ++next) {
      const auto [json, schema] = unread_[next];
      HEARTH_TRY(store_.effort().Check());
      HEARTH_TRY(Read(*json, *schema));
    }
    BreakCycles();
    return root;
  }

 private:
  const Schema* Later(const Json& json, std::string_view place) {
    const auto [entry, added] = known_.try_emplace(&json);
    if (added) {
      entry->second = &New(place);
      unread_.emplace_back(&json, entry->second);
    }
    return entry->second;
  }
  const Schema* Later(const Json& json, const Schema& parent, std::string_view path) {
    return Later(json, fmt::format("{}/{}", parent.place, path));
  }
  const Schema* LaterIfGiven(const Json& json, const Schema& parent, const char* keyword) {
    return json.contains(keyword) ? Later(json[keyword], parent, keyword) : nullptr;
  }
  Result<Schemas> EachLater(const Json& json, const Schema& parent, const char* keyword) {
    const Json& list = Field(json, keyword);
    if (!list.is_null() && !list.is_array())
      return RefuseSchema(parent.place, fmt::format("{} is not an array", keyword));
    Schemas schemas;
    for (const Json& each : list)
      schemas.push_back(Later(each, parent, fmt::format("{}/{}", keyword, schemas.size())));
    return schemas;
  }
  Schema& New(std::string_view place) {
    return *made_.emplace_back(&store_.New(fmt::format("{:.200}", place)));
  }

  Status Read(const Json& json, Schema& whole) {
    if (json.is_boolean()) {
      if (json == false) whole.all = {store_.never()};
      return {};
    }
    if (!json.is_object()) return RefuseSchema(whole.place, "it is not an object");
    Schema& schema = Field(json, "nullable") == true ? New(whole.place) : whole;
    if (&schema != &whole) {
      Schema& null = store_.OfTypes(kNull, whole.place);
      null.states_type = true;
      whole.any.push_back({{&schema, &null}});
    }
    HEARTH_TRY(CheckKeywords(json, schema));
    HEARTH_TRY(ReadCombinations(json, schema));
    HEARTH_TRY(ReadDependencies(json, schema));
    HEARTH_TRY(ReadTypesAndValues(json, schema));
    HEARTH_TRY(ReadNumber(json, schema));
    HEARTH_TRY(ReadString(json, schema));
    HEARTH_TRY(ReadArray(json, schema));
    return ReadObject(json, schema);
  }

  Status CheckKeywords(const Json& json, Schema& schema) const {
    for (const auto& entry : json.items()) {
      const std::string& key = entry.key();
      const auto* own = std::ranges::find(kOwnKeywords, key, [](auto& pair) { return pair.first; });
      if (own != std::end(kOwnKeywords)) {
        schema.has_own_keywords = true;
        if (key != "required" || !entry.value().is_boolean()) schema.stated_types |= own->second;
      } else if (std::ranges::count(kNotes, key) + std::ranges::count(kOfOtherSchemas, key) == 0 &&
                 !key.starts_with("x-")) {
        HEARTH_TRY(store_.NotImplemented(schema.place,
                                         fmt::format("the keyword {} is not implemented", key)));
      }
    }
    return {};
  }

  Status ReadCombinations(const Json& json, Schema& schema) {
    HEARTH_ASSIGN(schema.all, EachLater(json, schema, "allOf"));
    // Draft 3's allOf, which may also be a single schema.
    if (const Json& bases = Field(json, "extends"); bases.is_array()) {
      for (const Json& base : bases) schema.all.push_back(Later(base, schema, "extends"));
    } else if (!bases.is_null()) {
      schema.all.push_back(Later(bases, schema, "extends"));
    }
    if (json.contains("$ref")) {
      if (!json["$ref"].is_string()) return RefuseSchema(schema.place, "$ref is not a string");
      const Result<const Json*> target = references_.Resolve(json);
      if (!target) return RefuseSchema(schema.place, target.error().message);
      schema.all.insert(schema.all.begin(), Later(**target, json["$ref"].get<std::string>()));
    }
    for (const char* keyword : {"anyOf", "oneOf"}) {
      if (!json.contains(keyword)) continue;
      HEARTH_ASSIGN(Schemas parts, EachLater(json, schema, keyword));
      // A discriminator says that no value fits two.
      schema.any.push_back(
          {std::move(parts), keyword[0] == 'o' && !json.contains("discriminator")});
    }
    if (json.contains("not")) schema.none = {Later(json["not"], schema, "not")};
    if (!json.contains("then") && !json.contains("else")) return {};
    if (const Schema* condition = LaterIfGiven(json, schema, "if")) {
      Schema &holds = New(schema.place), &fails = New(schema.place);
      holds.all = {condition};
      fails.none = {condition};
      if (json.contains("then")) holds.all.push_back(Later(json["then"], schema, "then"));
      if (json.contains("else")) fails.all.push_back(Later(json["else"], schema, "else"));
      schema.any.push_back({{&holds, &fails}});
    }
    return {};
  }

  // Either the key is absent, or it is there with all that depends on it.
  Status ReadDependencies(const Json& json, Schema& schema) {
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const auto& [key, needs] : Field(json, keyword).items()) {
        Schema &absent = store_.OfTypes(kAll, schema.place), &present = New(schema.place);
        absent.SetProperty(key, store_.never());
        present.has_own_keywords = true;
        present.types = kObject;
        if (needs.is_array() || needs.is_string()) {
          HEARTH_ASSIGN(present.required, Names(needs, schema.place));
        } else {
          present.all = {Later(needs, schema, fmt::format("{}/{}", keyword, key))};
        }
        present.required.insert(key);
        schema.any.push_back({{&absent, &present}});
      }
    }
    return {};
  }

  Status ReadTypesAndValues(const Json& json, Schema& schema) {
    if (json.contains("type")) {
      schema.types = 0;
      schema.states_type = true;
      for (const Json& name :
           json["type"].is_array() ? json["type"] : Json::array({json["type"]})) {
        const auto* type =
            std::ranges::find_if(kTypeNames, [&](const auto& pair) { return name == pair.first; });
        if (type == std::end(kTypeNames))
          return RefuseSchema(schema.place, "there is no type " + Dump(name));
        schema.types |= type->second;
      }
    }
    if (json.contains("const")) schema.SetValues({&json["const"]});
    if (!json.contains("enum")) return {};
    if (!json["enum"].is_array()) return RefuseSchema(schema.place, "enum is not an array");
    std::vector<const Json*> listed;
    for (const Json& value : json["enum"]) {
      if (!schema.values || schema.values->texts.contains(CanonicalText(value)))
        listed.push_back(&value);
    }
    schema.SetValues(listed);
    return {};
  }

  static Status ReadNumber(const Json& json, Schema& schema) {
    for (const auto& [plain, exclusive] :
         {std::pair{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}}) {
      for (const char* keyword : {plain, exclusive}) {
        const Json& given = Field(json, keyword);
        // Until draft 4, the exclusive keyword was a flag on the other.
        if (given.is_null() || (keyword == exclusive && given.is_boolean())) continue;
        if (!given.is_number())
          return RefuseSchema(schema.place, fmt::format("{} is not a number", keyword));
        const NumberBound bound{given.get<long double>(),
                                keyword == exclusive || Field(json, exclusive) == true};
        plain[1] == 'i' ? schema.range.RaiseLow(bound) : schema.range.LowerHigh(bound);
      }
    }
    for (const auto& [name, low, high] : kIntegerFormats) {
      if (Field(json, "format") != name) continue;
      schema.range.RaiseLow({low});
      schema.range.LowerHigh({high});
    }
    const Json& step = Field(json, json.contains("multipleOf") ? "multipleOf" : "divisibleBy");
    if (step.is_null()) return {};
    if (step.is_number() && step > 0) schema.step = Decimal::Of(step.get<long double>());
    if (schema.step) return {};
    return RefuseSchema(schema.place, "multipleOf is not a positive number of up to 18 digits");
  }

  static Result<CountRange> Counts(const Json& json, std::string_view noun, const Schema& schema) {
    CountRange range;
    for (const auto& [bound, count] : {std::pair{"min", &range.least}, {"max", &range.most}}) {
      const std::string keyword = fmt::format("{}{}", bound, noun);
      const Json& given = Field(json, keyword);
      if (given.is_null()) continue;
      if (TypeOf(given) != kInteger || given < 0)
        return RefuseSchema(schema.place, keyword + " is not a count");
      *count = static_cast<int>(std::min<double>(given.get<double>(), Grammar::kUnbounded - 1));
    }
    return range;
  }

  // False for a pattern that is to be passed over.
  Result<bool> CheckPattern(const std::string& pattern, const Schema& schema) {
    const Result<const Automaton*> automaton = store_.AutomatonOf({{pattern}});
    HEARTH_TRY(store_.effort().Check());
    if (!automaton) HEARTH_TRY(store_.NotImplemented(schema.place, automaton.error().message));
    return automaton.has_value();
  }

  Status ReadString(const Json& json, Schema& schema) {
    HEARTH_ASSIGN(schema.length, Counts(json, "Length", schema));
    if (const Json& pattern = Field(json, "pattern"); !pattern.is_null()) {
      if (!pattern.is_string()) return RefuseSchema(schema.place, "pattern is not a string");
      HEARTH_ASSIGN(const bool is_usable, CheckPattern(pattern, schema));
      if (is_usable) schema.patterns.insert({pattern});
    }
    if (Dump(Field(json, "contentMediaType")).ends_with("json\""))
      HEARTH_TRY(store_.NotImplemented(schema.place,
                                       "the keyword contentMediaType is not implemented for JSON"));
    const Json& format =
        Field(json, json.contains("contentEncoding") ? "contentEncoding" : "format");
    if (format.is_null() || (schema.types & kString) == 0) return {};
    const auto known =
        format.is_string() ? PatternOfFormat(format.get<std::string>()) : std::nullopt;
    // zod names formats of its own, and spells each out in a pattern.
    if (!known && schema.patterns.empty() && !schema.values)
      HEARTH_TRY(store_.NotImplemented(
          schema.place, fmt::format("the format {} is not implemented", Dump(format))));
    if (known && (store_.enforces_all || !IsNarrowed(format.get<std::string>())))
      schema.format = *known;
    return {};
  }

  Status ReadArray(const Json& json, Schema& schema) {
    HEARTH_ASSIGN(schema.items, Counts(json, "Items", schema));
    // Until draft 2019-09, `items` could be what `prefixItems` is now.
    const bool is_old = Field(json, "items").is_array();
    if (is_old && json.contains("prefixItems"))
      return RefuseSchema(schema.place, "items is an array, beside prefixItems");
    HEARTH_ASSIGN(schema.first_items, EachLater(json, schema, is_old ? "items" : "prefixItems"));
    schema.later_items = LaterIfGiven(json, schema, is_old ? "additionalItems" : "items");
    schema.has_unique_items = Field(json, "uniqueItems") == true;
    return {};
  }

  Status ReadObject(const Json& json, Schema& schema) {
    HEARTH_ASSIGN(schema.members, Counts(json, "Properties", schema));
    const Json &properties = Field(json, "properties"),
               &patterns = Field(json, "patternProperties");
    if (!(properties.is_null() || properties.is_object()) ||
        !(patterns.is_null() || patterns.is_object())) {
      return RefuseSchema(schema.place, "properties and patternProperties must be objects");
    }
    // In draft 3, a property says itself that it is required.
    if (const Json& required = Field(json, "required"); !required.is_boolean()) {
      if (!required.is_null() && !required.is_array())
        return RefuseSchema(schema.place, "required is not an array");
      HEARTH_ASSIGN(schema.required, Names(required, schema.place));
    }
    schema.lists_properties = !properties.is_null();
    for (const auto& [key, value] : properties.items()) {
      schema.SetProperty(key, Later(value, schema, "properties/" + key));
      if (Field(value, "required") == true) schema.required.insert(key);
    }
    for (const auto& [pattern, value] : patterns.items()) {
      HEARTH_ASSIGN(const bool is_usable, CheckPattern(pattern, schema));
      schema.pattern_properties.emplace_back(is_usable ? pattern : "",
                                             Later(value, schema, "patternProperties/" + pattern));
    }
    schema.other_properties = LaterIfGiven(json, schema, "additionalProperties");
    schema.property_names = LaterIfGiven(json, schema, "propertyNames");
    return {};
  }

  // A schema that leads back to itself for the same value would never finish validating, so no
  // value fits by that path.
  void BreakCycles() {
    enum class Visit : uint8_t { kNotYet, kOpen, kDone };
    std::map<const Schema*, std::pair<Schema*, Visit>> visits;
    for (Schema* schema : made_) visits[schema] = {schema, Visit::kNotYet};
    struct Step {
      const Schema** link;
      bool is_return;
    };
    for (const Schema* start : made_) {
      for (std::vector<Step> steps = {{&start, false}}; !steps.empty();) {
        const auto [link, is_return] = steps.back();
        steps.pop_back();
        const auto found = visits.find(*link);
        if (found == visits.end()) continue;
        auto& [schema, visit] = found->second;
        if (is_return) visit = Visit::kDone;
        if (visit == Visit::kOpen) *link = store_.never();
        if (visit != Visit::kNotYet) continue;
        visit = Visit::kOpen;
        steps.push_back({link, true});
        const auto follow = [&steps](Schemas& parts) {
          for (const Schema*& part : parts) steps.push_back({&part, false});
        };
        follow(schema->all);
        follow(schema->none);
        for (Schema::Alternatives& alternatives : schema->any) follow(alternatives.parts);
      }
    }
  }

  SchemaStore& store_;
  const References references_;
  std::map<const Json*, Schema*> known_;
  std::vector<std::pair<const Json*, Schema*>> unread_;
  std::vector<Schema*> made_;
};

}  // namespace

Result<const Schema*> ReadSchema(const Json& document, SchemaStore& store) {
  return SchemaReader(document, store).ReadAll(document);
}

}  // namespace hearth
