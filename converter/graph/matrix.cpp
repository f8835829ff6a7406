#include "converter/graph/matrix.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "engine/base/memory.h"
#include "engine/package/description.h"

namespace hearth {
namespace {

Status CheckDimensions(const std::string& name, int64_t rows, int64_t columns) {
  if (std::min(rows, columns) >= 1 && std::max(rows, columns) <= kMaxDimension) return {};
  return Fail(ErrorCode::kUnsupported, "weight {} is {} by {}; each side must be from 1 to {}",
              name, rows, columns, kMaxDimension);
}

Failure WrongSize(const Constant& constant, int64_t rows, int64_t columns) {
  return Fail(ErrorCode::kBadFile, "{} is {} {}, which does not fit a quantized {} by {} matrix",
              constant.name, Name(constant.type), Describe(constant.shape), rows, columns);
}

}  // namespace

Result<Matrix> Matrix::FromFloats(Constant floats) {
  if (floats.shape.size() != 2 || !IsFloat(floats.type)) {
    return Fail(ErrorCode::kUnsupported, "weight {} is {} {}, not a matrix of floats", floats.name,
                Name(floats.type), Describe(floats.shape));
  }
  const int64_t rows = floats.shape[0];
  const int64_t columns = floats.shape[1];
  HEARTH_TRY(CheckDimensions(floats.name, rows, columns));
  return Matrix(std::move(floats), static_cast<int>(rows), static_cast<int>(columns));
}

Result<Matrix> Matrix::FromBlocks(Constant codes, int64_t rows, int64_t columns,
                                  BlockQuantization quantization) {
  HEARTH_TRY(CheckDimensions(codes.name, rows, columns));
  const int bits = quantization.bits;
  const int group = quantization.group;
  if ((bits != 2 && bits != 4 && bits != 8) || group < kMinGroup ||
      !std::has_single_bit(static_cast<unsigned>(group))) {
    return Fail(ErrorCode::kUnsupported,
                "weight {} has {} bits in blocks of {}; Hearth takes 2, 4 or 8 bits in blocks of "
                "16 or a higher power of two",
                codes.name, bits, group);
  }
  const bool in_bytes = codes.type == ElementType::kUint8;
  const int per_element = in_bytes ? 8 / bits : 1;
  const int64_t groups = CeilDiv(columns, group);
  const int64_t code_stride = codes.size() / rows * per_element;
  if ((!in_bytes && (BitsOf(codes.type) != 4 || bits != 4)) || codes.transposed ||
      codes.size() % rows != 0 || (code_stride != columns && code_stride != groups * group)) {
    return WrongSize(codes, rows, columns);
  }
  const Constant& scales = quantization.scales;
  if (!IsFloat(scales.type) || scales.transposed || scales.size() != rows * groups) {
    return WrongSize(scales, rows, columns);
  }
  int64_t zero_stride = groups;
  if (const auto& zeros = quantization.zeros) {
    const int packing = IsFloat(zeros->type) ? 1 : per_element;
    // QMoE packs the zero points of whole rows with no padding.
    zero_stride = groups == 1 && zeros->size() * packing == rows ? 1 : RoundUp(groups, packing);
    if ((!IsFloat(zeros->type) && zeros->type != codes.type) || zeros->transposed ||
        zeros->size() * packing != rows * zero_stride) {
      return WrongSize(*zeros, rows, columns);
    }
  }
  Matrix matrix(std::move(codes), static_cast<int>(rows), static_cast<int>(columns));
  matrix.blocks_ = std::move(quantization);
  matrix.code_steps_ = {code_stride};
  matrix.scale_steps_ = {groups};
  matrix.zero_steps_ = {zero_stride};
  matrix.absent_zero_ = matrix.elements_.type == ElementType::kUint4 ? 0 : 1 << (bits - 1);
  return matrix;
}

Result<Matrix> Matrix::FromLinear(Constant codes, const LinearQuantization& quantization,
                                  bool transposed) {
  using enum ElementType;
  const auto& [scales, zeros, axis, block] = quantization;
  const bool is_signed = codes.type == kInt4 || codes.type == kInt8;
  if (codes.shape.size() != 2 || (!is_signed && codes.type != kUint4 && codes.type != kUint8)) {
    return Fail(ErrorCode::kUnsupported, "weight {} is not a matrix of 4 or 8 bits", codes.name);
  }
  const int row_axis = transposed ? 1 : 0, bits = BitsOf(codes.type);
  const int64_t rows = codes.shape[row_axis], columns = codes.shape[1 - row_axis];
  HEARTH_TRY(CheckDimensions(codes.name, rows, columns));
  const bool whole = scales.size() == 1 && block == 0;
  const int64_t group =
      block != 0
          ? block
          : static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(columns, kMinGroup)));
  if (group < kMinGroup || group > kMaxDimension || !std::has_single_bit<uint64_t>(group) ||
      !IsFloat(scales.type) || scales.transposed ||
      (!whole &&
       ((axis == row_axis) != (block == 0) || scales.size() != rows * CeilDiv(columns, group))) ||
      (zeros && (zeros->type != codes.type || zeros->size() != scales.size()))) {
    return WrongSize(scales, rows, columns);
  }
  const auto steps = [&](int64_t width) { return transposed ? Steps{1, rows} : Steps{width, 1}; };
  Matrix matrix(std::move(codes), static_cast<int>(rows), static_cast<int>(columns));
  matrix.blocks_ = {bits, static_cast<int>(group), scales, zeros};
  matrix.code_steps_ = steps(columns);
  matrix.scale_steps_ = matrix.zero_steps_ = whole ? Steps{0, 0} : steps(matrix.groups());
  matrix.absent_zero_ = is_signed ? 1 << (bits - 1) : 0;
  return matrix;
}

Matrix Matrix::SomeRows(int first, int count, int step) const {
  Matrix part = *this;
  part.first_row_ += first * row_step_;
  part.row_step_ *= step;
  part.rows_ = count;
  return part;
}

int Matrix::groups() const { return static_cast<int>(CeilDiv<int64_t>(columns_, blocks_->group)); }

int Matrix::Unpack(const Constant& packed, int64_t index) const {
  if (packed.load_error) return 0;
  const int64_t bit = index * blocks_->bits;
  const int code = static_cast<int>(packed.bytes[bit / 8]) >> bit % 8 & ((1 << blocks_->bits) - 1);
  const bool is_signed = packed.type == ElementType::kInt4 || packed.type == ElementType::kInt8;
  return is_signed ? code ^ 1 << (blocks_->bits - 1) : code;
}

int Matrix::Code(int row, int column) const {
  return Unpack(elements_, Index(code_steps_, row, column));
}

float Matrix::Zero(int row, int group) const {
  const auto& zeros = blocks_->zeros;
  if (!zeros) return static_cast<float>(absent_zero_);
  const int64_t index = Index(zero_steps_, row, group);
  if (!IsFloat(zeros->type)) return static_cast<float>(Unpack(*zeros, index));
  float zero = 0;
  zeros->ReadStored(index, 1, &zero);
  return zero;
}

float Matrix::Scale(int row, int group) const {
  float scale = 0;
  blocks_->scales.ReadStored(Index(scale_steps_, row, group), 1, &scale);
  return scale;
}

void Matrix::ReadRows(int first, int count, float* out) const {
  if (!blocks_ && row_step_ == 1) return elements_.ReadRows(first_row_ + first, count, out);
  for (int row = first; row < first + count; ++row) {
    if (!blocks_) {
      elements_.ReadRows(Index({1}, row, 0), 1, std::exchange(out, out + columns_));
      continue;
    }
    for (int group = 0, column = 0; column < columns_; ++group) {
      const float zero = Zero(row, group);
      const float scale = Scale(row, group);
      for (const int end = column + std::min(blocks_->group, columns_ - column); column < end;
           ++column) {
        *out++ = (static_cast<float>(Code(row, column)) - zero) * scale;
      }
    }
  }
}

bool Matrix::SameWeights(const Matrix& other) const {
  if (rows_ != other.rows_ || columns_ != other.columns_) return false;
  const bool same_rows = first_row_ == other.first_row_ && row_step_ == other.row_step_;
  if (absent() || other.absent()) {
    return name() == other.name() && same_rows &&
           elements_.transposed == other.elements_.transposed;
  }
  if (!blocks_ && !other.blocks_ && elements_.bytes.data() == other.elements_.bytes.data() &&
      same_rows && elements_.shape == other.elements_.shape &&
      elements_.type == other.elements_.type &&
      elements_.transposed == other.elements_.transposed) {
    return true;
  }
  std::vector<float> mine;
  std::vector<float> theirs;
  for (int row = 0; row < rows_; row += kPanelRows) {
    const int count = std::min(kPanelRows, rows_ - row);
    mine.resize(static_cast<size_t>(count) * columns_);
    theirs.resize(mine.size());
    ReadRows(row, count, mine.data());
    other.ReadRows(row, count, theirs.data());
    if (mine != theirs) return false;
  }
  return true;
}

}  // namespace hearth
