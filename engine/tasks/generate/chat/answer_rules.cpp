#include "engine/tasks/generate/chat/answer_rules.h"

#include "engine/tasks/generate/chat/markers.h"
#include "engine/tasks/generate/constraint/json_schema.h"
#include "engine/tasks/generate/constraint/read_schema.h"
#include "engine/tasks/generate/constraint/schema_rules.h"
#include "engine/tasks/generate/constraint/validate.h"

namespace hearth {
namespace {

constexpr int kMaxIdCharacters = 40;

// A tool whose author left out its parameters has none.
const Json& ParametersOf(const Json& function) {
  static const Json kNone = {{"properties", Json::object()}};
  const Json& given = Field(function, "parameters");
  return given.is_null() || given == Json::object() ? kNone : given;
}

bool IsStrict(const Json& function, const AnswerDemands& demands) {
  return demands.must_call || Field(function, "strict") == true;
}

// Where a string has no quotes, only its schema says whether 7 is one.
Status NoteTypes(const Schema* parameters, SchemaStore& store,
                 std::map<std::string, Types>& signature) {
  CaseFinder finder(store);
  const auto note = [&](const std::string& key, const Schemas& schemas) -> Status {
    HEARTH_ASSIGN(const std::vector<Case> cases, finder.CasesOf(schemas));
    for (const Case& each : cases) {
      if (!each.values) signature[key] |= each.types;
      for (const Json* value : each.values.value_or(std::vector<const Json*>()))
        signature[key] |= TypeOf(*value);
    }
    return {};
  };
  HEARTH_ASSIGN(const std::vector<Case> objects, finder.CasesOf({parameters}));
  for (const Case& object : objects) {
    std::vector<std::string> keys = NamedKeys(object.facets);
    keys.emplace_back();
    for (const std::string& key : keys)
      HEARTH_TRY(note(key, SchemasOfMember(object.facets, key, store)));
    for (const Schema* facet : object.facets) {
      for (const auto& entry : facet->pattern_properties) HEARTH_TRY(note("", {entry.second}));
    }
  }
  return {};
}

class AnswerRuleBuilder {
 public:
  // The tools named in `loose` take any object as their arguments.
  AnswerRuleBuilder(const AnswerForm& form, const AnswerDemands& demands,
                    const std::set<std::string>& loose, Effort& effort)
      : form_(form), demands_(demands), loose_(loose), effort_(effort) {}

  Result<AnswerRules> Build(const Json& tools) {
    Grammar& g = grammar_;
    std::vector<Rule> first, later, needed;
    if (demands_.must_call || (demands_.may_call && !tools.empty())) {
      HEARTH_ASSIGN(const Rule calls, Calls(tools));
      rules_.after_trigger = needed.emplace_back(calls);
      first.push_back(g.Sequence({Marker(form_.call_opening + form_.calls->trigger), calls}));
      later.push_back(
          g.Sequence({Marker(form_.call_after_reasoning + form_.calls->trigger), calls}));
    }
    const bool has_schema = demands_.schema_json && !demands_.must_call;
    if (has_schema) {
      HEARTH_ASSIGN(const Rule value, AddSchema(g, *demands_.schema_json, effort_));
      needed.push_back(value);
      first.push_back(g.Sequence({Marker(form_.text_opening), value}));
      later.push_back(g.Sequence({Marker(form_.text_after_reasoning), value}));
    }
    if (needed.empty()) return rules_;
    if (has_schema || demands_.must_call) {
      if (form_.reasons && !IsBlank(form_.reasoning_opening)) {
        const Rule anything = g.Repeat(g.Bytes({"\0\xFF", 2}), 0, Grammar::kUnbounded);
        first.push_back(g.Sequence({Marker(form_.reasoning_opening), anything}));
      }
      rules_.at_start = g.Choice(std::move(first));
      rules_.after_reasoning =
          g.Sequence({g.Repeat(g.Literal("\n"), 0, 2), g.Choice(std::move(later))});
    }
    const Rule all = g.Sequence(std::move(needed));
    // A model that chose a tool which it cannot call would be steered to another.
    g.Finish(all);
    for (const auto& [name, rule] : arguments_)
      HEARTH_REQUIRE(g[rule].possible, "tool {}: no value fits its parameters", name);
    HEARTH_ASSIGN(rules_.grammar, Finished(std::move(grammar_), all));
    return std::move(rules_);
  }

 private:
  Rule Marker(std::string_view marker, std::string_view name = "") {
    Grammar& g = grammar_;
    std::vector<Rule> parts;
    for (size_t at = 0; (at = marker.find_first_of("\1\2")) != std::string_view::npos;
         marker.remove_prefix(at + 1)) {
      parts.push_back(g.LooseLiteral(marker.substr(0, at)));
      parts.push_back(marker[at] == kNameHole
                          ? g.Literal(name)
                          : g.Repeat(g.Bytes("09AZaz__--"), 1, kMaxIdCharacters));
    }
    parts.push_back(g.LooseLiteral(marker));
    return g.Sequence(std::move(parts));
  }

  Result<Rule> Arguments(const Json& function, SchemaStore& store, SchemaRules& rules) {
    auto& signature = rules_.tools[function["name"]];
    store.enforces_all = IsStrict(function, demands_);
    if (loose_.contains(function["name"])) {
      for (const auto& [key, schema] : Field(ParametersOf(function), "properties").items()) {
        if (Field(schema, "type") == "string") signature[key] = json_type::kString;
      }
      return rules.Arguments(nullptr);
    }
    HEARTH_ASSIGN(const Schema* parameters, ReadSchema(ParametersOf(function), store));
    HEARTH_REQUIRE((parameters->types & json_type::kObject) != 0,
                   "its parameters are not an object");
    if (!form_.calls->frames.frames.empty()) HEARTH_TRY(NoteTypes(parameters, store, signature));
    return rules.Arguments(parameters);
  }

  // All that follows the trigger.
  Result<Rule> Calls(const Json& tools) {
    Grammar& g = grammar_;
    const CallForm& form = *form_.calls;
    SchemaStore store(effort_);
    SchemaRules rules(g, store, form.notation, form.frames);
    std::vector<Rule> named;
    for (const Json& tool : tools) {
      const std::string name = tool["function"]["name"];
      if (demands_.must_call && !demands_.required_tool.empty() && name != demands_.required_tool)
        continue;
      const Result<Rule> arguments = Arguments(tool["function"], store, rules);
      if (!arguments) return InContext("tool " + name, arguments.error());
      arguments_.emplace_back(name, *arguments);
      named.push_back(g.Sequence({Marker(form.named, name), *arguments}));
    }
    HEARTH_REQUIRE(!named.empty(), "a call is required, but there is no tool {:.64}",
                   demands_.required_tool);
    const Rule one = g.Choice(std::move(named));
    const int most_more = form.joint && !demands_.must_call ? Grammar::kUnbounded : 0;
    const Rule more = g.Repeat(g.Sequence({Marker(form.joint.value_or("")), one}), 0, most_more);
    return g.Sequence({Marker(form.lead), one, more, Marker(form.closing)});
  }

  const AnswerForm& form_;
  const AnswerDemands& demands_;
  const std::set<std::string>& loose_;
  Effort& effort_;
  Grammar grammar_;
  std::vector<std::pair<std::string, Rule>> arguments_;  // Of each tool, by its name.
  AnswerRules rules_;
};

// The tools that are not strict, and whose schemas give no grammar within what is left of `steps`.
std::set<std::string> LooseTools(const AnswerForm& form, const Json& tools, size_t steps) {
  const AnswerDemands demands{.may_call = true};
  std::set<std::string> loose;
  for (const Json& tool : tools) {
    if (IsStrict(tool["function"], demands)) continue;
    // Half, so that one costly schema leaves some for the others.
    const size_t withheld = Effort::kMaxSteps - steps / 2;
    Effort effort;
    effort.Spend(withheld);
    if (steps == 0 || !AnswerRuleBuilder(form, demands, {}, effort).Build(Json::array({tool})))
      loose.insert(tool["function"]["name"].get<std::string>());
    steps -= std::min(steps / 2, effort.spent() - withheld);
  }
  return loose;
}

}  // namespace

Result<AnswerRules> MakeAnswerRules(const AnswerForm& form, const ToolSet& tools,
                                    const AnswerDemands& demands) {
  const auto build = [&](const std::set<std::string>& loose) {
    Effort effort;
    return AnswerRuleBuilder(form, demands, loose, effort).Build(tools.list());
  };
  Result<AnswerRules> rules = build({});
  // A tool that the model need not call, and that is not strict, must not fail the whole request.
  if (rules || !demands.may_call || demands.must_call || tools.list().empty()) return rules;
  rules = build(LooseTools(form, tools.list(), Effort::kMaxSteps));
  return rules ? rules : build(LooseTools(form, tools.list(), 0));
}

}  // namespace hearth
