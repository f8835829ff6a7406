// Text that remembers which of its bytes a caller wrote. Those are *marked*, and no special token
// may overlap them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace hearth {

class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string_view text, bool marked = false) { Append(text, marked); }

  const std::string& text() const { return text_; }
  size_t size() const { return text_.size(); }
  bool empty() const { return text_.empty(); }

  bool AnyMarked(size_t begin, size_t end) const {
    return Marks(begin, end).find(kMarked) != std::string_view::npos;
  }

  void Append(std::string_view text, bool marked = false) {
    if (marked) {
      marks_.resize(size());
      marks_.append(text.size(), kMarked);
    }
    text_ += text;
  }

  void Append(const MarkedText& other, size_t begin, size_t end) {
    if (const std::string_view marks = other.Marks(begin, end); !marks.empty()) {
      marks_.resize(size());
      marks_ += marks;
    }
    text_.append(other.text_, begin, end - begin);
  }

  void Append(const MarkedText& other) { Append(other, 0, other.size()); }

  MarkedText Slice(size_t begin, size_t end) const {
    MarkedText slice;
    slice.Append(*this, begin, end);
    return slice;
  }

 private:
  static constexpr char kMarked = 1;

  std::string_view Marks(size_t begin, size_t end) const {
    return std::string_view{marks_}.substr(std::min(begin, marks_.size()), end - begin);
  }

  std::string text_;
  // One for each byte of `text_`. If this is shorter, the remaining bytes are unmarked.
  std::string marks_;
};

}  // namespace hearth
