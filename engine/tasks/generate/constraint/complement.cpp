#include "engine/tasks/generate/constraint/complement.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

using json_type::kAll, json_type::kArray, json_type::kBoolean, json_type::kNumber,
    json_type::kObject, json_type::kString;

class ComplementBuilder {
 public:
  ComplementBuilder(const Schema& schema, SchemaStore& store) : schema_(schema), store_(store) {}

  Complement Build() {
    if (schema_.types != kAll) Way(kAll & ~schema_.types);
    if (schema_.values) AddOtherValues();
    AddScalars();
    AddArrays();
    AddObjects();
    AddCombinations();
    return std::move(complement_);
  }

 private:
  Schema& Way(Types types) {
    Schema& way = store_.OfTypes(types, schema_.place);
    complement_.ways.push_back(&way);
    return way;
  }

  void AddCounts(Types type, CountRange Schema::*counts) {
    const auto [least, most] = schema_.*counts;
    if (least > 0) (Way(type).*counts).most = least - 1;
    if (most != Grammar::kUnbounded) (Way(type).*counts).least = most + 1;
  }

  void AddOtherValues() {
    static const Json kBooleans[] = {true, false};
    Types listed_types = 0;
    std::vector<long double> numbers;
    std::string texts;
    for (const Json* value : schema_.values->listed) {
      listed_types |= value->is_number() ? kNumber : TypeOf(*value);
      if (value->is_number()) numbers.push_back(value->get<long double>());
      if (value->is_string()) texts += "|" + EscapedForPattern(value->get<std::string>());
    }
    Way(kAll & ~listed_types);
    for (const Json& boolean : kBooleans) {
      if ((listed_types & kBoolean) != 0 && !schema_.values->texts.contains(Dump(boolean)))
        Way(kBoolean).SetValues({&boolean});
    }
    if (!texts.empty()) Way(kString).patterns = {{fmt::format("^({})$", texts.substr(1)), false}};
    std::ranges::sort(numbers);
    for (size_t gap = 0; !numbers.empty() && gap <= numbers.size(); ++gap) {
      NumberRange& range = Way(kNumber).range;
      if (gap > 0) range.low = {numbers[gap - 1], true};
      if (gap < numbers.size()) range.high = {numbers[gap], true};
    }
    complement_.left_out.emplace_back("enum", listed_types & (kArray | kObject));
  }

  void AddScalars() {
    const auto [low, high] = schema_.range;
    if (std::isfinite(low.value)) Way(kNumber).range.high = {low.value, !low.excluded};
    if (std::isfinite(high.value)) Way(kNumber).range.low = {high.value, !high.excluded};
    if (schema_.step) complement_.left_out.emplace_back("multipleOf", kNumber);
    AddCounts(kString, &Schema::length);
    for (const auto& [pattern, matches] : schema_.patterns)
      Way(kString).patterns = {{pattern, !matches}};
    if (!schema_.format.empty()) Way(kString).patterns = {{schema_.format, false}};
  }

  void AddArrays() {
    AddCounts(kArray, &Schema::items);
    const size_t count = schema_.first_items.size();
    // An item that fails `later_items` is put first among those, where the model can be held to it.
    for (size_t index = 0; index <= count && store_.effort().Spend(index); ++index) {
      const Schema* item = index < count ? schema_.first_items[index] : schema_.later_items;
      if (item == nullptr) continue;
      Schema& way = Way(kArray);
      way.items.least = static_cast<int>(index) + 1;
      way.first_items.resize(index);
      way.first_items.push_back(store_.Not(item));
    }
    if (schema_.has_unique_items) complement_.left_out.emplace_back("uniqueItems", kArray);
  }

  void AddObjects() {
    AddCounts(kObject, &Schema::members);
    for (const std::string& key : schema_.required) Way(kObject).SetProperty(key, store_.never());
    for (const auto& [key, part] : schema_.properties) {
      Schema& way = Way(kObject);
      way.required = {key};
      way.SetProperty(key, store_.Not(part));
    }
    if (!schema_.pattern_properties.empty())
      complement_.left_out.emplace_back("patternProperties", kObject);
    if (schema_.property_names != nullptr)
      complement_.left_out.emplace_back("propertyNames", kObject);
  }

  void AddCombinations() {
    for (const Schema* part : schema_.all) complement_.ways.push_back(store_.Not(part));
    std::ranges::copy(schema_.none, std::back_inserter(complement_.ways));
    // Of a oneOf, the values that fit several parts are left out.
    for (const Schema::Alternatives& alternatives : schema_.any) {
      Schema& way = store_.New(schema_.place);
      way.none = alternatives.parts;
      complement_.ways.push_back(&way);
    }
  }

  const Schema& schema_;
  SchemaStore& store_;
  Complement complement_;
};

}  // namespace

Complement ComplementOf(const Schema& schema, SchemaStore& store) {
  return ComplementBuilder(schema, store).Build();
}

}  // namespace hearth
