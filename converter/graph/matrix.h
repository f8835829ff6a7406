// A weight matrix of the source model, with a row for each output or token.
#pragma once

#include <cstdint>
#include <optional>

#include "converter/graph/constant.h"
#include "engine/base/result.h"

namespace hearth {

// Weights that are already quantized, as in MatMulNBits and GatherBlockQuantized: a weight is (code
// - zero) * scale, and codes are packed from the low bits up. In tensors of a 4-bit type, rows have
// no padding and the default zero point is 0. In tensors of bytes, rows are padded and the default
// zero point is the middle code.
struct BlockQuantization {
  int bits = 4;
  int group = 32;
  Constant scales;
  std::optional<Constant> zeros;
};

// The operands and attributes of a DequantizeLinear.
struct LinearQuantization {
  Constant scales;
  std::optional<Constant> zeros;
  int axis;
  int64_t block;
};

class Matrix {
 public:
  static Result<Matrix> FromFloats(Constant floats);
  // Checks the sizes of the codes, the scales and the zero points.
  static Result<Matrix> FromBlocks(Constant codes, int64_t rows, int64_t columns,
                                   BlockQuantization quantization);
  // Fails unless there is one scale per matrix, per row, or per block of a row.
  static Result<Matrix> FromLinear(Constant codes, const LinearQuantization& quantization,
                                   bool transposed);

  const std::string& name() const { return elements_.name; }
  bool absent() const { return elements_.load_error.has_value(); }
  int rows() const { return rows_; }
  int columns() const { return columns_; }
  // Where this view starts in the source's tensor.
  int first_row() const { return first_row_; }

  // Whether the source forbids rounding this product's activations to 8 bits.
  bool float_activations() const { return float_activations_; }
  void set_float_activations(bool wanted) { float_activations_ = wanted; }

  // Returns a view of `count` rows, `step` apart. Copies nothing.
  Matrix SomeRows(int first, int count, int step = 1) const;

  void ReadRows(int first, int count, float* out) const;

  // Non-null if the weights and their zero points are integers, which a package can keep unchanged.
  const BlockQuantization* integers() const {
    return blocks_ && !(blocks_->zeros && IsFloat(blocks_->zeros->type)) ? &*blocks_ : nullptr;
  }

  // For quantized weights only. Signed codes and their zero points are shifted to start at 0.
  int groups() const;
  int Code(int row, int column) const;
  float Zero(int row, int group) const;
  float Scale(int row, int group) const;

  // For two views of the same tensor: whether this view's rows are among those of `other`.
  bool IsPartOf(const Matrix& other) const {
    const int offset = first_row_ - other.first_row_;
    return offset >= 0 && offset % other.row_step_ == 0 && offset / other.row_step_ < other.rows_;
  }

  // Compares the weights, so that a tied head is found however the exporter stored it.
  bool SameWeights(const Matrix& other) const;

 private:
  Matrix(Constant elements, int rows, int columns)
      : elements_(std::move(elements)), rows_(rows), columns_(columns) {}

  // Strides in elements: from one row to the next, and from one column or group to the next.
  struct Steps {
    int64_t row = 0;
    int64_t column = 1;
  };

  int64_t Index(const Steps& steps, int row, int column) const {
    return (first_row_ + int64_t{row} * row_step_) * steps.row + column * steps.column;
  }
  int Unpack(const Constant& packed, int64_t index) const;

  Constant elements_;
  int first_row_ = 0;
  int row_step_ = 1;
  int rows_;
  int columns_;
  std::optional<BlockQuantization> blocks_;
  Steps code_steps_, scale_steps_, zero_steps_;
  int absent_zero_ = 0;
  bool float_activations_ = false;
};

}  // namespace hearth
