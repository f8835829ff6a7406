#include "engine/text/jinja/from_json.h"

#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>

#include "engine/text/jinja/budget.h"

namespace hearth::jinja {
namespace {

// Builds values from the parser's events, and so stops as soon as a limit is passed.
class Builder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Builder(bool marked) : marked_(marked) {}

  bool null() override { return Add(Value::Of(None{})); }
  bool boolean(bool value) override { return Add(Value::Of(value)); }
  bool number_integer(int64_t value) override { return Add(Value::Integer(value)); }
  bool number_unsigned(uint64_t value) override {
    return value <= INT64_MAX ? number_integer(static_cast<int64_t>(value))
                              : Add(Value::Of(static_cast<double>(value)));
  }
  bool number_float(double value, const std::string&) override { return Add(Value::Of(value)); }
  bool string(std::string& text) override { return Add(Value::String(text, marked_)); }
  bool key(std::string& text) override { return string(text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Open(); }
  bool start_array(size_t) override { return Open(); }
  bool end_array() override { return Add(Value::List(Close())); }

  bool end_object() override {
    Items items = Close();
    Entries entries;
    std::unordered_map<std::string_view, size_t> positions;  // A repeated key keeps its first.
    for (size_t i = 0; i < items.size(); i += 2) {
      const auto [position, is_new] = positions.emplace(items[i].string()->text(), entries.size());
      if (is_new) entries.emplace_back(items[i], Value());
      entries[position->second].second = std::move(items[i + 1]);
    }
    return Add(Value::Dict(std::move(entries)));
  }

  bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) override {
    status_ = Fail(ErrorCode::kInvalidArgument, "the JSON is malformed at byte {}", position);
    return false;
  }

  Result<Entries> Finish() const {
    HEARTH_TRY(status_);
    const Value& root = open_.front().front();
    if (root.dict()) return *root.dict();
    return Fail(ErrorCode::kInvalidArgument, "the JSON is {}, not an object", root.type_name());
  }

 private:
  bool Open() {
    open_.emplace_back();
    if (std::ssize(open_) <= kMaxNesting) return true;
    status_ = Fail(ErrorCode::kResourceExhausted,
                   "the JSON reaches the limit of {} levels of nesting", kMaxNesting);
    return false;
  }

  Items Close() {
    Items items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  bool Add(Value value) {
    weight_ += value.depth() == 0 ? value.weight() : Value().weight();
    open_.back().push_back(std::move(value));
    status_ = CheckWeight(weight_);
    return status_.has_value();
  }

  const bool marked_;
  std::vector<Items> open_{1};  // The first holds the whole value.
  size_t weight_ = 0;
  Status status_;
};

}  // namespace

Result<Entries> ParseJsonObject(std::string_view json, bool marked) {
  HEARTH_TRY(CheckTextSize(json.size(), "the JSON"));
  Builder builder(marked);
  nlohmann::json::sax_parse(json, &builder);
  return builder.Finish();
}

}  // namespace hearth::jinja
