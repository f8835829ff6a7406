// Changing random bytes of an ONNX file seldom leaves one that parses, so this changes a field.
#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <vector>

#include "tests/fuzz/targets.h"

namespace hearth::fuzz {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  uint32_t tag = 0;
  std::string value;  // Without its length.
};

std::string Varint(uint64_t number) {
  std::array<uint8_t, 10> bytes{};
  using google::protobuf::io::CodedOutputStream;
  return {bytes.data(), CodedOutputStream::WriteVarint64ToArray(number, bytes.data())};
}

std::string Edge(std::minstd_rand& random) {
  constexpr int64_t kLarge[] = {64,        1000,     1 << 20,   INT32_MAX,
                                INT32_MIN, 1L << 32, INT64_MAX, INT64_MIN};
  if (random() % 3 == 0) return Varint(kLarge[random() % std::size(kLarge)]);
  return Varint(static_cast<int64_t>(random() % (random() % 4 == 0 ? 26 : 8)) - 3);
}

// Empty if it is no message.
std::vector<Field> Split(const std::string& message) {
  const int size = static_cast<int>(message.size());
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()), size);
  std::vector<Field> fields;
  while (in.CurrentPosition() < size) {
    Field& field = fields.emplace_back(Field{in.ReadTag()});
    const uint32_t type = field.tag % 8;
    uint64_t number = type == kFixed64 ? 8 : type == kFixed32 ? 4 : UINT64_MAX;
    if (field.tag < 8 || ((type == kVarint || type == kBytes) && !in.ReadVarint64(&number)))
      return {};
    if (type == kVarint) {
      field.value = Varint(number);
    } else if (number > message.size() || !in.ReadString(&field.value, static_cast<int>(number))) {
      return {};
    }
  }
  return fields;
}

}  // namespace

std::string MutateMessage(const std::string& message, std::minstd_rand& random) {
  std::vector<Field> fields = Split(message);
  // It may be a list of numbers.
  if (fields.empty()) return (random() % 2 == 0 ? message : "") + Edge(random);
  // Of two, the longer: that leads to the nodes, without always to the largest weight.
  auto chosen = fields.begin() + static_cast<int>(random() % fields.size());
  const auto other = fields.begin() + static_cast<int>(random() % fields.size());
  if (other->value.size() > chosen->value.size()) chosen = other;
  const uint64_t roll = random() % 24;
  if (roll == 0) {
    fields.erase(chosen);
  } else if (roll == 1) {
    fields.insert(other, Field(*chosen));
  } else if (chosen->tag % 8 == kVarint) {
    chosen->value = Edge(random);
  } else if (chosen->tag % 8 == kBytes) {
    chosen->value = MutateMessage(chosen->value, random);
  } else {
    chosen->value.back() = static_cast<char>(random());  // A float's sign and exponent.
  }
  std::string joined;
  for (const auto& [tag, value] : fields) {
    joined.append(Varint(tag)).append(tag % 8 == kBytes ? Varint(value.size()) : "").append(value);
  }
  return joined;
}

}  // namespace hearth::fuzz
