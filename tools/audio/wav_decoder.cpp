#include "tools/audio/wav_decoder.h"

#include <algorithm>
#include <cstring>

namespace hearth {
namespace {

// A program that writes to a pipe cannot go back to put the length in the header. It leaves zero,
// or about 2 or 4 GiB.
constexpr uint32_t kLeastUnknownBytes = 0x7FF00000;
constexpr size_t kMostHeaderBytes = 16 << 20;
constexpr size_t kMostPieceBytes = 1 << 20;

enum Coding : uint16_t { kIntegers = 1, kFloats = 3, kALaw = 6, kMuLaw = 7, kExtensible = 0xFFFE };

// Zero beyond the end.
template <class Number>
Number NumberAt(std::string_view bytes, size_t at) {
  Number number{};
  if (at + sizeof number <= bytes.size()) std::memcpy(&number, &bytes[at], sizeof number);
  return number;
}

// ITU-T G.711: a sign, three bits of exponent and four of mantissa.
float Expand(uint8_t code, Coding law) {
  const int bits = code ^ (law == kALaw ? 0xD5 : 0xFF), exponent = (bits >> 4) & 7;
  const int mantissa = (2 * (bits & 15) + 1) << 2;
  const int magnitude = law == kMuLaw   ? ((mantissa + 128) << exponent) - 132
                        : exponent == 0 ? 2 * mantissa
                                        : (mantissa + 128) << exponent;
  return static_cast<float>(bits >= 128 ? -magnitude : magnitude) / 32768;
}

struct WavLayout {
  Coding coding = {};
  AudioFormat format;
  size_t sample_bytes = 0;
  size_t padding_bytes = 0;  // After each sample.

  static std::optional<WavLayout> Of(std::string_view chunk) {
    auto coding = NumberAt<Coding>(chunk, 0);
    if (coding == kExtensible) coding = NumberAt<Coding>(chunk, 24);
    const AudioFormat format{NumberAt<int32_t>(chunk, 4), NumberAt<uint16_t>(chunk, 2)};
    const size_t bytes = (NumberAt<uint16_t>(chunk, 14) + 7) / 8;
    const bool is_known = coding == kIntegers ? bytes >= 1 && bytes <= 4
                          : coding == kFloats ? bytes == 4 || bytes == 8
                                              : (coding == kALaw || coding == kMuLaw) && bytes == 1;
    if (!is_known || format.rate <= 0 || format.channels == 0) return std::nullopt;
    // Only the frame's size shows that arecord's S24_LE has a fourth byte.
    const bool is_padded = bytes == 3 && NumberAt<uint16_t>(chunk, 12) == 4 * format.channels;
    return WavLayout{coding, format, bytes, is_padded ? 1U : 0U};
  }

  size_t stride() const { return sample_bytes + padding_bytes; }
  size_t frame_bytes() const { return stride() * format.channels; }

  float Sample(std::string_view bytes, size_t at) const {
    if (coding == kFloats)
      return sample_bytes == 4 ? NumberAt<float>(bytes, at)
                               : static_cast<float>(NumberAt<double>(bytes, at));
    if (coding != kIntegers) return Expand(bytes[at], coding);
    // Only samples of one byte are unsigned.
    int32_t sample = 0;
    std::memcpy(reinterpret_cast<char*>(&sample) + 4 - sample_bytes, &bytes[at], sample_bytes);
    return static_cast<float>(sample_bytes == 1 ? sample ^ INT32_MIN : sample) * 0x1p-31F;
  }
};

class WavDecoder final : public AudioDecoder {
 public:
  WavDecoder(ByteSource source, WavLayout layout, uint32_t stated_bytes,
             std::optional<uint64_t> present_bytes)
      : source_(source), layout_(layout), present_bytes_(present_bytes) {
    if (stated_bytes > 0 && stated_bytes < kLeastUnknownBytes) stated_bytes_ = stated_bytes;
  }

  Result<std::vector<float>> Read() override {
    const size_t frame = layout_.frame_bytes();
    const size_t piece =
        frame * std::min<size_t>(layout_.format.rate / 10 + 1, kMostPieceBytes / frame);
    HEARTH_ASSIGN(
        const std::string bytes,
        source_.Read(std::min<uint64_t>(piece, stated_bytes_.value_or(UINT64_MAX) - read_bytes_)));
    read_bytes_ += bytes.size();
    std::vector<float> samples(bytes.size() / frame * layout_.format.channels);
    for (size_t at = 0; at < samples.size(); ++at)
      samples[at] = layout_.Sample(bytes, at * layout_.stride());
    // A converter that writes to a pipe states the length that it expects, which may be a little
    // off.
    if (samples.empty() && stated_bytes_ && read_bytes_ + piece < *stated_bytes_) {
      return Fail(ErrorCode::kBadFile, "it ends after {:.1f} of the {:.1f} seconds in its header",
                  SecondsOf(read_bytes_), SecondsOf(*stated_bytes_));
    }
    return samples;
  }

  AudioFormat format() const override { return layout_.format; }

  std::optional<double> seconds() const override {
    if (!present_bytes_) return std::nullopt;
    return SecondsOf(std::min(*present_bytes_, stated_bytes_.value_or(UINT64_MAX)));
  }

 private:
  double SecondsOf(uint64_t bytes) const {
    return static_cast<double>(bytes) / static_cast<double>(layout_.frame_bytes()) /
           layout_.format.rate;
  }

  ByteSource source_;
  const WavLayout layout_;
  const std::optional<uint64_t> present_bytes_;
  std::optional<uint64_t> stated_bytes_;
  uint64_t read_bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<AudioDecoder>> OpenWav(ByteSource source, std::optional<uint64_t> file_bytes,
                                              std::string& head) {
  HEARTH_ASSIGN(head, source.Read(12));
  if (head.size() < 12 || !head.starts_with("RIFF") || !head.ends_with("WAVE")) return nullptr;
  for (std::optional<WavLayout> layout;;) {
    HEARTH_ASSIGN(const std::string title, source.Read(8));
    head += title;
    const auto size = NumberAt<uint32_t>(title, 4);
    if (title.size() < 8) return nullptr;
    if (title.starts_with("data")) {
      if (!layout) return nullptr;
      if (file_bytes) *file_bytes -= head.size();
      return std::make_unique<WavDecoder>(source, *layout, size, file_bytes);
    }
    if (head.size() + size > kMostHeaderBytes) return nullptr;
    HEARTH_ASSIGN(const std::string chunk, source.Read(size + size % 2));
    head += chunk;
    if (title.starts_with("fmt ")) layout = WavLayout::Of(chunk);
  }
}

}  // namespace hearth
