#include "engine/tasks/generate/constraint/json_schema.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/base/json.h"
#include "engine/tasks/generate/constraint/json_syntax.h"
#include "engine/tasks/generate/constraint/numbers.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

// About 100 bytes each. A bounded float takes the most: up to a few thousand.
constexpr size_t kMaxRules = 1 << 18;

constexpr std::string_view kNotes[] = {
    "$comment",      "$defs",   "$schema",  "default",  "definitions", "deprecated", "description",
    "discriminator", "example", "examples", "readOnly", "title",       "writeOnly"};
constexpr std::string_view kOfTypes[] = {"additionalProperties",
                                         "exclusiveMaximum",
                                         "exclusiveMinimum",
                                         "format",
                                         "items",
                                         "maxItems",
                                         "maxLength",
                                         "maximum",
                                         "minItems",
                                         "minLength",
                                         "minimum",
                                         "prefixItems",
                                         "properties",
                                         "propertyNames",
                                         "required",
                                         "type"};
// pydantic's names for what any string may be.
constexpr std::string_view kFreeFormats[] = {"binary", "password", "path"};
// Each of these says all that its schema does.
constexpr const char* kAlone[] = {"$ref", "allOf", "anyOf", "const", "enum", "oneOf"};

bool Among(const auto& names, std::string_view name) { return std::ranges::count(names, name) > 0; }

bool HasType(const Json& value, const Json& types) {
  return types.is_null() || std::any_of(types.begin(), types.end(), [&](const Json& type) {
           if (type != "integer") return type == value.type_name();
           return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
         });
}

class SchemaReader {
 public:
  SchemaReader(Grammar& grammar, const Json& root)
      : grammar_(grammar), json_(grammar), root_(root) {}

  // References wait their turn, so that a long chain of them does not recurse.
  Result<Rule> ReadAll() {
    const Rule root = Reference("");
    while (!unread_.empty()) {
      const std::string pointer = std::move(unread_.back());
      unread_.pop_back();
      HEARTH_ASSIGN(const Json* target, Resolve(pointer));
      HEARTH_ASSIGN(const Rule rule, Read(*target, "#" + pointer));
      grammar_.Extend(references_[pointer], rule);
    }
    return root;
  }

 private:
  static Failure Refuse(const std::string& place, std::string_view what) {
    return Fail(ErrorCode::kInvalidArgument, "the schema at {:.200}: {:.200}", place, what);
  }

  Result<const Json*> Resolve(const std::string& pointer) const {
    try {
      return &root_.at(Json::json_pointer(pointer));
    } catch (const Json::exception&) {
      return Refuse("#" + pointer, "a $ref leads here, but there is nothing");
    }
  }

  Rule Reference(const std::string& pointer) {
    if (!references_.contains(pointer)) {
      references_[pointer] = grammar_.Choice({});
      unread_.push_back(pointer);
    }
    return references_[pointer];
  }

  Result<Rule> Read(const Json& schema, const std::string& place) {
    if (grammar_.size() > kMaxRules) {
      return Fail(ErrorCode::kResourceExhausted, "the schema passes the limit of {} rules",
                  kMaxRules);
    }
    if (schema.is_boolean()) return schema == true ? json_.any() : grammar_.Choice({});
    if (!schema.is_object()) return Refuse(place, "it is not an object");
    const auto alone = std::ranges::find_if(kAlone, [&](auto key) { return schema.contains(key); });
    const std::string sole = alone == std::end(kAlone) ? "" : *alone;
    bool has_keyword = false;
    for (const auto& entry : schema.items()) {
      const std::string& key = entry.key();
      if (Among(kNotes, key) || key.starts_with("x-") || key == sole ||
          (key == "$id" && place == "#"))
        continue;
      if (!Among(kOfTypes, key) && !Among(kAlone, key))
        return Refuse(place, fmt::format("the keyword {} is not implemented", key));
      if (!sole.empty() && !(key == "type" && (sole == "enum" || sole == "const")))
        return Refuse(place, fmt::format("the keyword {} is not implemented beside {}", key, sole));
      has_keyword = true;
    }
    if (!sole.empty()) return ReadAlone(schema, sole, place);
    return has_keyword ? ReadTypes(schema, place) : json_.any();
  }

  Result<Rule> ReadAlone(const Json& schema, const std::string& key, const std::string& place) {
    const Json& value = schema[key];
    if (key == "$ref") {
      if (!value.is_string() || !value.get<std::string>().starts_with('#'))
        return Refuse(place, "a $ref must start with #");
      return Reference(value.get<std::string>().substr(1));
    }
    if (key != "const" && !value.is_array()) return Refuse(place, key + " is not an array");
    if (key == "const" || key == "enum") {
      std::vector<std::string> texts;
      for (const Json& each : key == "const" ? Json::array({value}) : value) {
        if (HasType(each, Field(schema, "type"))) texts.push_back(Dump(each));
      }
      return grammar_.OneOf(std::move(texts));
    }
    // A discriminator says that no value fits two.
    if (value.size() != 1 && key != "anyOf" &&
        (key == "allOf" || !schema.contains("discriminator")))
      return Refuse(place, fmt::format("the keyword {} is not implemented; use anyOf", key));
    HEARTH_ASSIGN(std::vector<Rule> parts, ReadEach(value, place + "/" + key));
    return grammar_.Choice(std::move(parts));
  }

  Result<std::vector<Rule>> ReadEach(const Json& schemas, const std::string& place) {
    if (!schemas.is_null() && !schemas.is_array()) return Refuse(place, "it is not an array");
    std::vector<Rule> rules;
    for (const Json& schema : schemas) {
      HEARTH_ASSIGN(const Rule rule, Read(schema, fmt::format("{}/{}", place, rules.size())));
      rules.push_back(rule);
    }
    return rules;
  }

  Result<Rule> ReadOrAny(const Json& schema, const char* key, const std::string& place) {
    return schema.contains(key) ? Read(schema[key], place + "/" + key) : json_.any();
  }

  Result<Rule> ReadTypes(const Json& schema, const std::string& place) {
    // Without a type any other would be valid too, but these are what the author has in mind.
    const Json implied = schema.contains("properties") ? Json("object")
                         : schema.contains("items")
                             ? Json("array")
                             : Json::array({"string", "number", "object", "array"});
    std::vector<Rule> parts;
    for (const Json& type : schema.contains("type") ? schema["type"] : implied) {
      HEARTH_ASSIGN(parts.emplace_back(), ReadType(schema, type, place));
    }
    return grammar_.Choice(std::move(parts));
  }

  Result<Rule> ReadType(const Json& schema, const Json& type, const std::string& place) {
    if (type == "null") return grammar_.Literal("null");
    if (type == "boolean") return grammar_.OneOf({"true", "false"});
    if (type == "integer" || type == "number") return ReadNumber(schema, type == "integer", place);
    if (type == "string") return ReadString(schema, place);
    if (type == "array") return ReadArray(schema, place);
    if (type == "object") return ReadObject(schema, place);
    return Refuse(place, "there is no type " + Dump(type));
  }

  static Result<int> Count(const Json& schema, const char* key, const std::string& place) {
    const Json& count = Field(schema, key);
    if (count.is_null()) return std::string_view(key).starts_with("min") ? 0 : Grammar::kUnbounded;
    if (!HasType(count, "integer") || count < 0)
      return Refuse(place, fmt::format("{} is not a count", key));
    return static_cast<int>(std::min<double>(count.get<double>(), Grammar::kUnbounded - 1));
  }

  Result<Rule> ReadNumber(const Json& schema, bool only_integers, const std::string& place) {
    NumberRange range;
    for (const std::string_view key :
         {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
      const Json& given = Field(schema, key.data());
      if (given.is_null()) continue;
      if (!given.is_number()) return Refuse(place, fmt::format("{} is not a number", key));
      const NumberBound bound{given.get<long double>(), key.starts_with("exclusive")};
      if (key.ends_with("inimum") && bound.value >= range.low.value) range.low = bound;
      if (key.ends_with("aximum") && bound.value <= range.high.value) range.high = bound;
    }
    if (!only_integers && std::isinf(range.low.value) && std::isinf(range.high.value))
      return json_.number();
    const auto [entry, added] =
        numbers_.try_emplace({only_integers, range.low.value, range.low.excluded, range.high.value,
                              range.high.excluded});
    if (added) entry->second = NumbersIn(grammar_, range, only_integers);
    return entry->second;
  }

  Result<Rule> ReadString(const Json& schema, const std::string& place) {
    HEARTH_ASSIGN(const int least, Count(schema, "minLength", place));
    HEARTH_ASSIGN(const int most, Count(schema, "maxLength", place));
    const Json& format = Field(schema, "format");
    const std::string name = format.is_string() ? format.get<std::string>() : "";
    if (format.is_null() || Among(kFreeFormats, name)) return json_.String(least, most);
    const std::optional<Rule> rule = json_.Formatted(name);
    if (!rule) return Refuse(place, fmt::format("the format {} is not implemented", Dump(format)));
    if (least <= 1 && most >= JsonSyntax::kLongestFormatted) return *rule;
    return Refuse(place, "the keyword format is not implemented beside such a length");
  }

  // As pydantic describes a dict whose keys are an enum.
  Result<Rule> ReadNamedKeys(const Json& schema, Rule value, const std::string& place) {
    const Json* names = &schema["propertyNames"];
    const Json& target = Field(*names, "$ref");
    if (names->size() == 1 && target.is_string() && target.get<std::string>().starts_with('#')) {
      HEARTH_ASSIGN(names, Resolve(target.get<std::string>().substr(1)));
    }
    HEARTH_TRY(Read(*names, place + "/propertyNames"));
    if (schema.contains("properties") || schema.contains("required") ||
        !(names->contains("enum") || names->contains("const"))) {
      return Refuse(place, "the keyword propertyNames is implemented only for a map with an enum");
    }
    std::set<std::string> seen;
    std::vector<JsonSyntax::Member> members;
    for (const Json& key : Field(*names, names->contains("enum") ? "enum" : "const")) {
      if (key.is_string() && HasType(key, Field(*names, "type")) && seen.insert(key).second)
        members.push_back({Dump(key), value, false});
    }
    return json_.Object(members);
  }

  Result<Rule> ReadArray(const Json& schema, const std::string& place) {
    HEARTH_ASSIGN(const int least, Count(schema, "minItems", place));
    HEARTH_ASSIGN(const int most, Count(schema, "maxItems", place));
    HEARTH_ASSIGN(const auto first, ReadEach(Field(schema, "prefixItems"), place + "/prefixItems"));
    HEARTH_ASSIGN(const Rule rest, ReadOrAny(schema, "items", place));
    return json_.Array(first, rest, least, most);
  }

  Result<Rule> ReadObject(const Json& schema, const std::string& place) {
    const Json &properties = Field(schema, "properties"), &required = Field(schema, "required");
    if (!(properties.is_null() || properties.is_object()) ||
        !(required.is_null() || required.is_array()) ||
        !std::all_of(required.begin(), required.end(), std::mem_fn(&Json::is_string))) {
      return Refuse(place, "properties must be an object, and required an array of names");
    }
    HEARTH_ASSIGN(const Rule other, ReadOrAny(schema, "additionalProperties", place));
    if (schema.contains("propertyNames")) return ReadNamedKeys(schema, other, place);
    const bool is_open = properties.is_null() || Field(schema, "additionalProperties") == true ||
                         Field(schema, "additionalProperties").is_object();
    if (properties.empty() && required.empty() && is_open) return json_.Map(other);
    std::set<std::string> unlisted(required.begin(), required.end());
    std::vector<JsonSyntax::Member> members;
    for (const auto& entry : properties.items()) {
      HEARTH_ASSIGN(const Rule value,
                    Read(entry.value(), fmt::format("{:.200}/properties/{}", place, entry.key())));
      members.push_back({Dump(entry.key()), value, unlisted.erase(entry.key()) > 0});
    }
    for (const std::string& key : unlisted) members.push_back({Dump(key), other, true});
    return json_.Object(members);
  }

  Grammar& grammar_;
  JsonSyntax json_;
  const Json& root_;
  std::map<std::string, Rule> references_;
  std::vector<std::string> unread_;
  std::map<std::tuple<bool, long double, bool, long double, bool>, Rule> numbers_;
};

}  // namespace

Status CheckConstraintSize(size_t bytes, std::string_view what) {
  if (bytes <= kMaxConstraintBytes) return {};
  return Fail(ErrorCode::kInvalidArgument, "{} is longer than the limit of {} bytes", what,
              kMaxConstraintBytes);
}

Result<Rule> AddSchema(Grammar& grammar, const Json& schema) {
  return SchemaReader(grammar, schema).ReadAll();
}

Result<std::shared_ptr<const Grammar>> Finished(Grammar grammar, Rule root) {
  if (!grammar.Finish(root)) return Fail(ErrorCode::kInvalidArgument, "no value fits the schema");
  return std::make_shared<const Grammar>(std::move(grammar));
}

Result<std::shared_ptr<const Grammar>> SchemaGrammar(std::string_view schema_json) {
  HEARTH_TRY(CheckConstraintSize(schema_json.size(), "the schema"));
  HEARTH_ASSIGN(const Json schema, ParseJson(schema_json, "the schema"));
  Grammar grammar;
  HEARTH_ASSIGN(const Rule value, AddSchema(grammar, schema));
  return Finished(std::move(grammar), value);
}

Result<std::shared_ptr<const Grammar>> ChoiceGrammar(std::vector<std::string> choices) {
  size_t bytes = 0;
  for (const std::string& choice : choices) {
    if (choice.empty()) return Fail(ErrorCode::kInvalidArgument, "a choice is empty");
    HEARTH_TRY(CheckUtf8(choice, "a choice"));
    HEARTH_TRY(CheckConstraintSize(bytes += choice.size(), "the list of choices"));
  }
  Grammar grammar;
  const Rule one = grammar.OneOf(std::move(choices));
  return Finished(std::move(grammar), one);
}

}  // namespace hearth
