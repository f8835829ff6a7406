#include <algorithm>

#include "engine/text/jinja/builtins.h"
#include "engine/text/jinja/operators.h"
#include "engine/text/unicode.h"

namespace hearth::jinja {
namespace {

Value LoopAttribute(const Loop& loop, std::string_view name) {
  const auto index = static_cast<int64_t>(loop.index);
  const int64_t length = std::ssize(*loop.items);
  if (name == "first") return Value::Of(index == 0);
  if (name == "last") return Value::Of(index + 1 == length);
  if (name == "index") return Value::Integer(index + 1);
  if (name == "index0") return Value::Integer(index);
  if (name == "revindex") return Value::Integer(length - index);
  if (name == "revindex0") return Value::Integer(length - index - 1);
  if (name == "length") return Value::Integer(length);
  if (name == "depth" || name == "depth0") return Value::Integer(name == "depth");
  if (name == "previtem" && index > 0) return (*loop.items)[index - 1];
  if (name == "nextitem" && index + 1 < length) return (*loop.items)[index + 1];
  return {};
}

const Entries* EntriesOf(const Value& object) {
  return object.as<Namespace>() ? object.as<Namespace>()->entries : object.dict();
}

// Where each character starts, and then where the last ends.
std::vector<uint32_t> CharacterOffsets(std::string_view text) {
  std::vector<uint32_t> offsets;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || !IsContinuationByte(text[i])) offsets.push_back(i);
  }
  return offsets;
}

// Walks from the nearer end, so that text[0] and text[-1] take no time.
Value CharacterOf(const Value& object, int64_t index) {
  const MarkedText& string = *object.string();
  const std::string_view text = string.text();
  size_t offset = index < 0 ? text.size() : 0;
  for (; index < 0 && offset > 0; ++index) offset = PreviousCharacter(text, offset);
  for (; index > 0 && offset < text.size(); --index) offset += CharacterAt(text, offset).size;
  if (index != 0 || offset == text.size()) return {};
  return StringLike(object, string.Slice(offset, offset + CharacterAt(text, offset).size));
}

}  // namespace

Result<Value> Attribute(const Value& object, std::string_view name, Budget& budget) {
  if (object.undefined()) return Cannot("take an attribute of", object);
  if (const Loop* loop = object.as<Loop>()) return LoopAttribute(*loop, name);
  // As in Jinja, schema.items is the method, even if there is such a key.
  if (const auto method = MethodName(object, name)) return Value::Of(Function{*method});
  if (const Entries* entries = EntriesOf(object)) {
    HEARTH_TRY(budget.Spend(entries->size() * name.size()));
    if (const Value* found = Find(*entries, name)) return *found;
  }
  return Value::Of(Undefined{name});
}

Result<Value> Item(const Value& object, const Value& key, Budget& budget) {
  if (object.undefined()) return Cannot("take an item of", object);
  if (const Entries* entries = EntriesOf(object)) {
    HEARTH_TRY(budget.Spend(entries->size() * key.weight()));
    if (const Value* found = Find(*entries, key)) return *found;
  }
  if (key.string()) {
    const std::string& name = key.string()->text();
    if (const Loop* loop = object.as<Loop>()) return LoopAttribute(*loop, name);
    if (const auto method = MethodName(object, name)) return Value::Of(Function{*method});
  }
  const std::optional<int64_t> index = key.integer();
  if (index && object.string()) {
    const int64_t size = std::ssize(object.string()->text());
    HEARTH_TRY(budget.Spend(std::abs(std::clamp(*index, -size, size))));
    return CharacterOf(object, *index);
  }
  if (index && object.list()) {
    const int64_t size = std::ssize(*object.list());
    if (*index >= -size && *index < size) return (*object.list())[(*index + size) % size];
  }
  return Value();
}

Result<Value> Slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                    Budget& budget) {
  if (!object.string() && !object.list()) return Cannot("slice", object);
  for (const Value* bound : {&start, &stop, &step}) {
    if (!bound->integer() && !bound->as<None>()) return Cannot("slice by", *bound);
  }
  HEARTH_TRY(budget.Spend(object.list() ? object.list()->size() * sizeof(Value) : object.weight()));
  const auto offsets = CharacterOffsets(object.string() ? object.string()->text() : "");
  const int64_t size = object.list() ? std::ssize(*object.list()) : std::ssize(offsets) - 1;
  const int64_t stride = std::clamp(step.integer().value_or(1), -size - 1, size + 1);
  if (stride == 0) return Fail(ErrorCode::kInvalidArgument, "the step of a slice is zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, int64_t otherwise) {
    const std::optional<int64_t> index = bound.integer();
    return index ? std::clamp(*index < 0 ? *index + size : *index, lowest, highest) : otherwise;
  };
  const int64_t end = resolve(stop, stride > 0 ? highest : lowest);
  Items items;
  MarkedText text;
  for (int64_t i = resolve(start, stride > 0 ? lowest : highest); stride > 0 ? i < end : i > end;
       i += stride) {
    if (object.list()) {
      items.push_back((*object.list())[i]);
    } else {
      text.Append(*object.string(), offsets[i], offsets[i + 1]);
    }
  }
  return object.list() ? Value::List(std::move(items), object.list_kind())
                       : StringLike(object, std::move(text));
}

Result<Value> Iterate(const Value& value, Budget& budget) {
  if (value.list()) return value;
  Items items;
  if (value.dict()) {
    for (const auto& entry : *value.dict()) items.push_back(entry.first);
  } else if (value.string()) {
    const std::vector<uint32_t> offsets = CharacterOffsets(value.string()->text());
    HEARTH_TRY(CheckItemCount(offsets.size() - 1));
    for (size_t i = 0; i + 1 < offsets.size(); ++i) {
      items.push_back(Value::String(value.string()->Slice(offsets[i], offsets[i + 1])));
    }
  } else if (!value.undefined()) {
    return Cannot("loop over", value);
  }
  HEARTH_TRY(budget.Spend(items.size() * sizeof(Value)));
  return Value::List(std::move(items));
}

}  // namespace hearth::jinja
