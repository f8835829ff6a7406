#include "converter/quantize/pack.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

#include "converter/quantize/formats.h"
#include "converter/quantize/scale_search.h"
#include "engine/kernels/weights.h"

namespace hearth {
namespace {

// Rows read at a time. In a transposed source, that reads whole cache lines.
constexpr int kTaskRows = 4 * kPanelRows;

class PanelWriter {
 public:
  PanelWriter(const PanelLayout& layout, std::byte* data) : layout_(layout), data_(data) {}

  const PanelLayout& layout() const { return layout_; }

  void SetCode(int row, int column, int code) const {
    data_[layout_.CodeOffset(row, column)] |=
        static_cast<std::byte>(code << layout_.CodeShift(column));
  }

  void SetResidual(int row, int column, int residual) const {
    data_[layout_.ResidualOffset(row, column)] |=
        static_cast<std::byte>(residual << column % 4 * 2);
  }

  // False if the scale is too large for float16.
  bool SetGroup(int row, int group, float scale, int zero) const {
    const size_t index = layout_.ScaleIndex(row, group);
    const Half half = FloatToHalf(scale);
    std::memcpy(data_ + layout_.scales_offset() + index * sizeof half, &half, sizeof half);
    if (layout_.format.zero_points) {
      data_[layout_.zeros_offset() + index] = static_cast<std::byte>(zero);
    }
    return std::isfinite(HalfToFloat(half));
  }

 private:
  PanelLayout layout_;
  std::byte* data_;
};

bool CopyIntegers(const Matrix& matrix, float gain, int first, int count,
                  const PanelWriter& writer) {
  const BlockQuantization& source = *matrix.integers();
  const PanelLayout layout = writer.layout();
  const int shift = layout.format.default_zero() - (1 << (source.bits - 1));
  bool finite = true;
  for (int row = first; row < first + count; ++row) {
    for (int group = 0; group < layout.groups(); ++group) {
      const int from = group * layout.format.group / source.group;
      finite &= writer.SetGroup(row, group, matrix.Scale(row, from) * gain,
                                static_cast<int>(matrix.Zero(row, from)) + shift);
    }
    for (int column = 0; column < layout.columns; ++column) {
      writer.SetCode(row, column, matrix.Code(row, column) + shift);
    }
  }
  return finite;
}

// `weights` holds the `count` rows from `first`, which starts a panel.
bool QuantizePanel(const float* weights, float gain, int first, int count,
                   const PanelWriter& writer) {
  const PanelLayout layout = writer.layout();
  const int zero = layout.format.default_zero();
  bool finite = true;
  for (int group = 0; group < layout.groups(); ++group) {
    const int start = group * kBlockColumns;
    const int width = std::min(kBlockColumns, layout.columns - start);
    WeightBlock block{};
    for (int row = 0; row < count; ++row) {
      for (int column = 0; column < width; ++column) {
        block[column][row] =
            weights[static_cast<size_t>(row) * layout.columns + start + column] * gain;
      }
    }
    const PanelFloats scales = QuantizeBlock(layout.format, block);
    for (int row = 0; row < count; ++row) {
      finite &= writer.SetGroup(first + row, group, scales[row], zero);
      for (int column = 0; column < width; ++column) {
        const int level = static_cast<int>(block[column][row]);
        const bool split = layout.format.residuals;
        writer.SetCode(first + row, start + column, (split ? level >> 2 : level) + zero);
        if (split) writer.SetResidual(first + row, start + column, level & 3);
      }
    }
  }
  return finite;
}

bool AllFinite(std::span<const float> weights) {
  return std::all_of(weights.begin(), weights.end(), [](float x) { return std::isfinite(x); });
}

// Quantized weights are stored times `gain`.
bool PackRows(const Matrix& matrix, const std::optional<QuantizedFormat>& format, float gain,
              int first, int count, std::vector<float>& rows, std::byte* out) {
  const size_t columns = matrix.columns();
  if (!format) {
    rows.resize(count * columns);
    matrix.ReadRows(first, count, rows.data());
    const Weights layout{matrix.rows(), matrix.columns()};
    for (int row = 0; row < count; ++row) {
      float* floats = reinterpret_cast<float*>(out) + layout.FloatIndex(first + row, 0);
      for (size_t column = 0; column < columns; ++column) {
        floats[column * kPanelRows] = rows[row * columns + column];
      }
    }
    return AllFinite(rows);
  }
  const PanelWriter writer({*format, matrix.rows(), matrix.columns()}, out);
  if (KeepsIntegers(matrix, format->bits)) {
    return CopyIntegers(matrix, gain, first, count, writer);
  }
  rows.resize(count * columns);
  matrix.ReadRows(first, count, rows.data());
  bool finite = AllFinite(rows);
  for (int row = 0; row < count && finite; row += kPanelRows) {
    finite = QuantizePanel(rows.data() + row * columns, gain, first + row,
                           std::min(kPanelRows, count - row), writer);
  }
  return finite;
}

}  // namespace

Status PackMatrix(const Matrix& matrix, const std::optional<QuantizedFormat>& format,
                  ThreadPool& threads, std::span<std::byte> out, int scale_exponent,
                  const InputStatistics& inputs) {
  std::atomic<bool> finite = true;
  if (format && format->rotated) {
    finite = PackRotated(matrix, *format, inputs, threads, out);
  } else {
    const float gain = std::ldexp(1.0f, -scale_exponent);
    std::vector<std::vector<float>> rows(threads.threads());
    threads.For(CeilDiv(matrix.rows(), kTaskRows), [&](int task, int thread) {
      const int first = task * kTaskRows;
      const int count = std::min(kTaskRows, matrix.rows() - first);
      if (!PackRows(matrix, format, gain, first, count, rows[thread], out.data())) finite = false;
    });
  }
  if (finite) return {};
  return Fail(ErrorCode::kBadFile, "weight {} has values that are not finite{}", matrix.name(),
              format ? ", or too large to quantize" : "");
}

}  // namespace hearth
