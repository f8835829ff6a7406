// A weight matrix of the source model, with a row for each output or token.
#pragma once

#include <cstdint>
#include <optional>

#include "converter/graph/constant.h"
#include "engine/base/result.h"

namespace hearth {

// Weights that come quantized, as MatMulNBits and GatherBlockQuantized have them: a weight is
// (code - zero) * scale, and codes are packed from the low bits up. In tensors of a 4-bit type,
// rows have no padding and an absent zero is 0. In tensors of bytes, rows are padded and an absent
// zero is the middle code.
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
  // Checks the sizes of the codes, the scales and the zeros.
  static Result<Matrix> FromBlocks(Constant codes, int64_t rows, int64_t columns,
                                   BlockQuantization quantization);
  // Fails unless a scale is for all of the matrix, for a row, or for a block of a row.
  static Result<Matrix> FromLinear(Constant codes, const LinearQuantization& quantization,
                                   bool transposed);

  const std::string& name() const { return elements_.name; }
  bool absent() const { return elements_.absence.has_value(); }
  int rows() const { return rows_; }
  int columns() const { return columns_; }

  // Whether the source says that its product may not round the activations to 8 bits.
  bool float_activations() const { return float_activations_; }
  void set_float_activations(bool wanted) { float_activations_ = wanted; }

  // Copies nothing.
  Matrix SomeRows(int first, int count, int step = 1) const;

  void ReadRows(int first, int count, float* out) const;

  // Set if the weights are integers with integer zeros, which a package can keep as they are.
  const BlockQuantization* integers() const {
    return blocks_ && !(blocks_->zeros && IsFloat(blocks_->zeros->type)) ? &*blocks_ : nullptr;
  }

  // For quantized weights. Signed codes are shifted, with their zeros, to start at 0.
  int groups() const;
  int Code(int row, int column) const;
  float Zero(int row, int group) const;
  float Scale(int row, int group) const;

  // Of two views of one tensor: whether this one's rows lie among the other's.
  bool IsPartOf(const Matrix& other) const {
    const int offset = first_row_ - other.first_row_;
    return offset >= 0 && offset % other.row_step_ == 0 && offset / other.row_step_ < other.rows_;
  }

  // Compares the weights, so that a tied head is found however the exporter stored it.
  bool SameWeights(const Matrix& other) const;

 private:
  Matrix(Constant elements, int rows, int columns)
      : elements_(std::move(elements)), rows_(rows), columns_(columns) {}

  // In elements: from one row of a tensor to the next, and from one column or group to the next.
  struct Steps {
    int64_t row = 0;
    int64_t column = 1;
  };

  int64_t Index(const Steps& steps, int row, int column) const {
    return (first_row_ + int64_t{row} * row_step_) * steps.row + column * steps.column;
  }
  int Unpack(const Constant& packed, int64_t index) const;

  Constant elements_;
  int first_row_ = 0;  // Among the rows of the tensors.
  int row_step_ = 1;
  int rows_;
  int columns_;
  std::optional<BlockQuantization> blocks_;
  Steps code_steps_, scale_steps_, zero_steps_;
  int absent_zero_ = 0;
  bool float_activations_ = false;
};

}  // namespace hearth
