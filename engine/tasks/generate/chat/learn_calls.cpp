#include "engine/tasks/generate/chat/learn_calls.h"

#include <algorithm>

#include "engine/tasks/generate/chat/markers.h"
#include "engine/tasks/generate/chat/value_reader.h"

namespace hearth {
namespace {

using json_type::kArray, json_type::kBoolean, json_type::kNull, json_type::kNumber,
    json_type::kObject, json_type::kString;
using probe::kKeys;
using probe::kNames;
using probe::kValue;
using Frame = ArgumentFrames::Frame;

// A string that a notation with escapes must change.
const std::string& HardText() {
  static const std::string kText = fmt::format("{0}\\\n<{0}", kValue);
  return kText;
}

Json BothKeys(const Json& value) { return {{kKeys[0], value}, {kKeys[1], value}}; }

// From `{`, in an object whose first key is kKeys[0] and holds HardText.
std::optional<Notation> LearnNotation(std::string_view written) {
  const std::string_view before_value = Before(After(After(written, kKeys[0]), ":"), kValue);
  Notation notation{std::string(Trimmed(before_value))};
  if (notation.quote.empty() || !After(After(written, kValue), kValue).starts_with(notation.quote))
    return std::nullopt;
  notation.escapes = !Has(written, HardText());
  notation.quotes_keys = Before(written, kKeys[0]).ends_with(notation.quote);
  notation.takes_python_words = notation.quote != "\"";
  if (notation.escapes && notation.quote.size() > 1) return std::nullopt;
  return notation;
}

// Where the object starts whose first key follows `text`.
size_t ObjectStart(std::string_view text) {
  const size_t brace = text.rfind('{');
  if (brace == std::string_view::npos) return brace;
  const std::string_view between = Trimmed(text.substr(brace + 1));
  return between.empty() || between == "\"" || between == "'" ? brace : std::string_view::npos;
}

// What surrounds the values of a call with both keys.
struct Surroundings {
  std::string before_keys, after_key, between, after_values;
};

// A value starts with `first`, and ValueReader can find its end. A raw string is `first` itself.
Surroundings Surround(std::string_view call, std::string_view first, const Notation* notation) {
  const auto after_value = [&](std::string_view text) -> std::string_view {
    if (notation == nullptr || !Has(text, first)) return After(text, first);
    text.remove_prefix(text.find(first));
    std::string ignored;
    return text.substr(ValueReader(*notation).Read(text, /*last=*/true, ignored));
  };
  const std::string_view one = After(call, kKeys[0]), other = After(call, kKeys[1]);
  return {std::string(Before(call, kKeys[0])), std::string(Before(one, first)),
          std::string(Before(after_value(one), kKeys[1])), std::string(after_value(other))};
}

class CallLearner {
 public:
  CallLearner(const TemplateProbe& probe, std::string_view text_end)
      : probe_(probe), text_end_(text_end) {}

  std::optional<CallForm> Learn() {
    const std::string hard = Call(BothKeys(HardText()));
    const size_t brace = ObjectStart(Before(hard, kKeys[0]));
    if (brace == std::string_view::npos) {
      if (!LearnFrames()) return std::nullopt;
    } else {
      const std::optional<Notation> notation = LearnNotation(hard.substr(brace));
      if (!notation) return std::nullopt;
      form_.notation = *notation;
      form_.named = WithHoles(hard.substr(0, brace));
    }
    const Json arguments = BothKeys(kValue);
    std::string closing = AfterArguments(Call(arguments));
    const size_t end = probe_.FindEnd(closing);
    closing.resize(end != std::string::npos ? end
                                            : closing.size() - CommonSuffix(closing, text_end_));
    form_.closing = WithHoles(WithoutLastSpace(closing));
    const std::string both = AfterArguments(FromName(probe_.Calls({arguments, arguments})));
    if (const std::string_view joint = Before(both, kNames[1]);
        Has(both, kNames[1]) && probe_.FindEnd(joint) == std::string::npos)
      form_.joint = WithHoles(joint);
    return form_;
  }

 private:
  static std::string FromName(const std::string& answer) {
    return answer.substr(std::min(answer.find(kNames[0]), answer.size()));
  }
  std::string Call(const Json& arguments) const { return FromName(probe_.Calls({arguments})); }

  // Of a call whose two arguments are kValue.
  std::string AfterArguments(std::string_view call) const {
    const std::string_view rest = After(After(call, kKeys[1]), kValue);
    if (form_.frames.frames.empty()) return std::string(After(rest, "}"));
    return std::string(rest.substr(std::min(rest.size(), string_end_.size())));
  }

  // The text between two values starts as that after the last one does, and ends as that before the
  // first key does. What is left of it is the separator.
  Frame FrameOf(const Surroundings& around, Types types) {
    const std::string_view between = around.between;
    const std::string_view after_value =
        WithoutLastSpace(between.substr(0, CommonPrefix(between, around.after_values)));
    const std::string_view rest = between.substr(after_value.size());
    std::string_view before_key = rest.substr(rest.size() - CommonSuffix(rest, around.before_keys));
    before_key.remove_prefix(LeadingSpace(before_key));
    if (form_.named.empty()) {
      form_.frames.separator = rest.substr(0, rest.size() - before_key.size());
      form_.named =
          WithHoles(around.before_keys.substr(0, around.before_keys.size() - before_key.size()));
    }
    return {std::string(before_key), around.after_key, std::string(after_value), types};
  }

  void Add(Frame frame) {
    for (Frame& known : form_.frames.frames) {
      if (std::tie(known.before_key, known.after_key, known.after_value, known.text_ends) !=
          std::tie(frame.before_key, frame.after_key, frame.after_value, frame.text_ends))
        continue;
      known.types |= frame.types;
      return;
    }
    form_.frames.frames.push_back(std::move(frame));
  }

  void AddRawText(const Surroundings& around) {
    Frame frame = FrameOf(around, kString);
    const std::string end(Trimmed(frame.after_value));
    frame.text_ends = {end};
    // A mere quote, which the template does not escape, ends the text only before what may follow.
    if (end.size() <= 1) {
      frame.text_ends.clear();
      for (const std::string& next : {around.between, around.after_values})
        frame.text_ends.push_back(end +
                                  next.substr(std::min(frame.after_value.size(), next.size()), 1));
    }
    if (std::ranges::count(frame.text_ends, "") == 0) Add(std::move(frame));
  }

  bool LearnFrames() {
    const std::string nested = Call(Json{{kKeys[1], {{kKeys[0], HardText()}}}});
    form_.notation = LearnNotation(After(nested, kKeys[1])).value_or(Notation());
    form_.notation.takes_python_words = true;

    const Surroundings plain = Surround(Call(BothKeys(kValue)), kValue, nullptr);
    string_end_ = FrameOf(plain, kString).after_value;
    const std::string hard = Call(BothKeys(HardText()));
    if (Has(hard, HardText())) {
      AddRawText(plain);
      // Some templates wrap only the strings that need it.
      AddRawText(Surround(hard, HardText(), nullptr));
    } else if (string_end_.starts_with('"') || string_end_.starts_with('\'')) {
      form_.notation.quote = string_end_.substr(0, 1);
      Add(FrameOf(Surround(hard, form_.notation.quote + std::string(kValue), &form_.notation),
                  kString));
    }
    if (form_.frames.frames.empty()) return false;

    // For each other type, a value, and how templates may start it.
    const std::tuple<Types, Json, std::vector<std::string_view>> samples[] = {
        {kNumber, 7391, {"7391"}},
        {kBoolean, false, {"False", "false"}},
        {kNull, nullptr, {"None", "null"}},
        {kArray, Json::array({7391}), {"[7391"}},
        {kObject, Json{{"a", 1}}, {"{"}}};
    std::optional<Frame> for_numbers;
    for (const auto& [types, value, starts] : samples) {
      const std::string call = Call(BothKeys(value));
      std::optional<Frame> frame = for_numbers;
      const std::string_view first = Before(After(call, kKeys[0]), kKeys[1]);
      // The frame may name the type in the same word, so the value is the last such.
      size_t latest = 0;
      for (const std::string_view start : starts) {
        const size_t at = first.rfind(start);
        if (at == std::string_view::npos || at < latest) continue;
        if (!frame) frame = FrameOf(Surround(call, start, &form_.notation), types);
        frame->after_key = first.substr(0, latest = at);
      }
      if (!frame) return false;
      if (!for_numbers) for_numbers = frame;
      frame->types = types;
      Add(std::move(*frame));
    }
    return true;
  }

  const TemplateProbe& probe_;
  std::string_view text_end_;
  CallForm form_;
  std::string string_end_;  // What follows a plain string in its frame.
};

}  // namespace

std::string WithHoles(std::string_view written) {
  std::string marker(written);
  for (size_t index = 0; index < std::size(kNames); ++index) {
    for (const auto& [word, hole] :
         {std::pair{kNames[index], kNameHole}, {probe::kIds[index], kIdHole}}) {
      for (size_t at = 0; (at = marker.find(word)) != std::string::npos;)
        marker.replace(at, word.size(), 1, hole);
    }
  }
  std::string numbered;
  for (const std::string_view unit : UnitsOf(marker)) {
    const bool is_number = unit.find_first_not_of("0123456789") == std::string_view::npos;
    numbered += is_number ? std::string_view(&kIdHole, 1) : unit;
  }
  return numbered;
}

std::optional<CallForm> LearnCalls(const TemplateProbe& probe, std::string_view text_end) {
  return CallLearner(probe, text_end).Learn();
}

}  // namespace hearth
