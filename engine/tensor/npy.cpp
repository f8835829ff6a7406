#include "engine/tensor/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "engine/base/memory.h"
#include "engine/tensor/stored.h"

namespace hearth {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

constexpr std::pair<std::string_view, ElementType> kTypeCodes[] = {
    {"f4", ElementType::kFloat32},  {"f8", ElementType::kFloat64}, {"f2", ElementType::kFloat16},
    {"i8", ElementType::kInt64},    {"i4", ElementType::kInt32},   {"i2", ElementType::kInt16},
    {"i1", ElementType::kInt8},     {"u8", ElementType::kUint64},  {"u4", ElementType::kUint32},
    {"u2", ElementType::kUint16},   {"u1", ElementType::kUint8},   {"b1", ElementType::kBool},
    {"V2", ElementType::kBfloat16},
};

struct Header {
  ElementType type = ElementType::kUndefined;
  bool big_endian = false;
  bool column_major = false;
  Shape shape;
};

Failure Damaged() { return Fail(ErrorCode::kBadFile, "its .npy header is damaged or truncated"); }

std::string_view Skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dictionary. Gives the rest of it from the key's value on.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  return at == std::string_view::npos ? "" : Skip(header.substr(at + key.size()), "'\": ");
}

Result<Header> ParseHeader(std::string_view text) {
  Header header;
  std::string_view code = ValueOf(text, "descr");
  code = code.substr(0, code.find_first_of("'\""));
  header.big_endian = code.starts_with('>');
  for (const auto& [known, type] : kTypeCodes) {
    if (Skip(code, "<>|=") == known) header.type = type;
  }
  header.column_major = ValueOf(text, "fortran_order").starts_with("True");
  std::string_view sizes = ValueOf(text, "shape");
  if (code.empty() || !sizes.starts_with('(')) return Damaged();
  if (header.type == ElementType::kUndefined) {
    return Fail(ErrorCode::kUnsupported, "its elements are not plain numbers or booleans");
  }
  // Python 2 wrote an L after each number.
  for (sizes.remove_prefix(1); !(sizes = Skip(sizes, " ,L")).starts_with(')');) {
    const auto [end, error] =
        std::from_chars(sizes.begin(), sizes.end(), header.shape.emplace_back());
    if (error != std::errc()) return Damaged();
    HEARTH_TRY(CheckShape(header.shape));
    sizes.remove_prefix(end - sizes.begin());
  }
  return header;
}

// Makes the elements little-endian and row-major.
std::vector<std::byte> Reorder(const Header& header, Bytes data) {
  const size_t size = BitsOf(header.type) / 8;
  const size_t count = data.size() / size;
  std::vector<std::byte> ordered(data.size());
  for (size_t from = 0; from < count; ++from) {
    size_t to = header.column_major ? 0 : from;
    for (size_t axis = 0, rest = from; header.column_major && axis < header.shape.size(); ++axis) {
      to = to * header.shape[axis] + rest % header.shape[axis];
      rest /= header.shape[axis];
    }
    std::byte* element = &ordered[to * size];
    std::copy_n(&data[from * size], size, element);
    if (header.big_endian) std::reverse(element, element + size);
  }
  return ordered;
}

}  // namespace

bool IsNpy(Bytes file) {
  return file.size() >= kMagic.size() &&
         std::memcmp(file.data(), kMagic.data(), kMagic.size()) == 0;
}

Result<Tensor> ParseNpy(Bytes file, const TensorMemory& memory) {
  if (!IsNpy(file))
    return Fail(ErrorCode::kBadFile, "it is not a .npy file; numpy.save writes one");
  // Two bytes of version follow the magic, then the header's length.
  constexpr size_t kLengthAt = kMagic.size() + 2;
  uint32_t length = 0;
  if (file.size() < kLengthAt + sizeof length) return Damaged();
  const size_t length_bytes = file[kMagic.size()] == std::byte{1} ? 2 : 4;
  std::memcpy(&length, &file[kLengthAt], length_bytes);
  file = file.subspan(kLengthAt + length_bytes);
  if (length > file.size()) return Damaged();
  HEARTH_ASSIGN(const Header header,
                ParseHeader({reinterpret_cast<const char*>(file.data()), length}));
  const Bytes data = file.subspan(length);
  if ((header.big_endian || header.column_major) &&
      StorageBytes(header.type, header.shape) == data.size()) {
    return FromStored(header.type, header.shape, Reorder(header, data), memory);
  }
  return FromStored(header.type, header.shape, data, memory);
}

Result<Tensor> ReadNpy(const Path& path, const TensorMemory& memory) {
  HEARTH_ASSIGN(const MappedFile file, MappedFile::Open(path));
  Result<Tensor> tensor = ParseNpy(file.bytes(), memory);
  if (!tensor) return InContext(path.string(), tensor.error());
  return tensor;
}

std::string NpyFileName(std::string_view value) {
  // Leaves room for the extension, a number and the marks of a temporary file.
  constexpr size_t kLongest = 200;
  std::string name(value.substr(value.size() - std::min(value.size(), kLongest)));
  std::replace_if(
      name.begin(), name.end(), [](uint8_t byte) { return byte == '/' || byte < ' '; }, '_');
  return name + ".npy";
}

Status WriteNpy(const Path& path, const Tensor& tensor) {
  const ElementType type =
      tensor.type() == ElementType::kFloat16 ? tensor.type() : HeldAs(tensor.type());
  std::string text = "{'descr': '";
  for (const auto& [code, known] : kTypeCodes) {
    if (known == type) text += fmt::format("{}{}", BitsOf(type) == 8 ? '|' : '<', code);
  }
  text += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) text += fmt::format("{}, ", size);
  text += "), }";
  constexpr size_t kPreamble = kMagic.size() + 4;
  text.resize(RoundUp(kPreamble + text.size() + 1, kHeaderAlignment) - kPreamble, ' ');
  text.back() = '\n';
  const std::string header = std::string(kMagic) + '\1' + '\0' + static_cast<char>(text.size()) +
                             static_cast<char>(text.size() >> 8) + text;
  const std::string data = ToStored(tensor.WithType(type));
  HEARTH_ASSIGN(AtomicFile file, AtomicFile::Create(path));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(header))));
  HEARTH_TRY(file.Append(std::as_bytes(std::span(data))));
  return file.Commit();
}

}  // namespace hearth
