#include "engine/fused/plan/node_reader.h"

#include <cmath>

#include "engine/matmul/matrix_attributes.h"
#include "engine/package/package.h"

namespace hearth {

Failure Misshapen(std::string_view what) { return Fail(ErrorCode::kBadFile, "{}", what); }

bool NodeReader::IsConstant(int index) const { return HasInput(index) && TensorOf(index) != kNone; }

Result<Rows> NodeReader::Input(int index) {
  read_inputs_.insert(index);
  if (!HasInput(index) || !context_.rows[node_.inputs[index]]) {
    return Fail(ErrorCode::kBadFile, "input {} is not a row of floats", index);
  }
  return *context_.rows[node_.inputs[index]];
}

Status NodeReader::Tokens(int index) {
  read_inputs_.insert(index);
  if (HasInput(index) && node_.inputs[index] == ValueOf(context_.graph.inputs, Role::kTokens))
    return {};
  return Fail(ErrorCode::kBadFile, "input {} is not the tokens", index);
}

Result<const TensorInfo*> NodeReader::Tensor(int index) {
  read_inputs_.insert(index);
  if (IsConstant(index)) {
    const TensorInfo& tensor = context_.tensors[TensorOf(index)];
    if (tensor.type == ElementType::kFloat32 && ElementCount(tensor.shape) > 0) return &tensor;
  }
  return Fail(ErrorCode::kBadFile, "input {} is not a constant of floats", index);
}

Result<std::span<const float>> NodeReader::Floats(int index) {
  HEARTH_ASSIGN(const TensorInfo* tensor, Tensor(index));
  if (tensor->panels) return Fail(ErrorCode::kBadFile, "input {} is in panels", index);
  const std::byte* data =
      context_.package != nullptr ? context_.package->Data(TensorOf(index)) : nullptr;
  return std::span(reinterpret_cast<const float*>(data), *ElementCount(tensor->shape));
}

Result<Weights> NodeReader::Matrix(int index) {
  HEARTH_ASSIGN(const TensorInfo* tensor, Tensor(index));
  if (!tensor->panels) return Fail(ErrorCode::kBadFile, "input {} is not in panels", index);
  if (context_.package == nullptr) return tensor->AsWeights(nullptr);
  return context_.package->Matrix(TensorOf(index));
}

Result<plan::Table> NodeReader::PlainMatrix(int index) {
  HEARTH_ASSIGN(const auto floats, Floats(index));
  const Shape& shape = (*Tensor(index))->shape;
  if (shape.size() != 2 || shape[0] > kMaxDimension || shape[1] > kMaxDimension) {
    return Fail(ErrorCode::kBadFile, "input {} is not a matrix", index);
  }
  return plan::Table{static_cast<int>(shape[0]), static_cast<int>(shape[1]), floats.data()};
}

Result<Rows> NodeReader::Output(int index) {
  read_outputs_.insert(index);
  if (index >= outputs() || !context_.rows[node_.outputs[index]]) {
    return Fail(ErrorCode::kBadFile, "output {} is not a row of floats", index);
  }
  return *context_.rows[node_.outputs[index]];
}

Result<Rows> NodeReader::Output(int index, const Rows& like, int width) {
  HEARTH_ASSIGN(const Rows rows, Output(index));
  if (rows.set == like.set && rows.width == width) return rows;
  return Fail(ErrorCode::kBadFile, "output {} does not have the shape that the inputs give", index);
}

template <class T>
const T* NodeReader::Find(std::string_view name) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) return nullptr;
  read_attributes_.insert(found->first);
  return std::get_if<T>(&found->second);
}

Result<int> NodeReader::Int(std::string_view name, int lowest, int highest) {
  const auto* list = Find<std::vector<int64_t>>(name);
  if (list == nullptr || list->size() != 1 || list->front() < lowest || list->front() > highest) {
    return Fail(ErrorCode::kBadFile, "attribute {} is not an integer from {} to {}", name, lowest,
                highest);
  }
  return static_cast<int>(list->front());
}

Result<int> NodeReader::OptionalInt(std::string_view name, int lowest, int highest) {
  return node_.Has(name) ? Int(name, lowest, highest) : lowest;
}

Result<std::span<const int64_t>> NodeReader::Ints(std::string_view name) {
  const auto* list = Find<std::vector<int64_t>>(name);
  if (list == nullptr) return Fail(ErrorCode::kBadFile, "attribute {} is not integers", name);
  return *list;
}

Result<float> NodeReader::Float(std::string_view name) {
  const auto* list = Find<std::vector<float>>(name);
  if (list == nullptr || list->size() != 1 || !std::isfinite(list->front())) {
    return Fail(ErrorCode::kBadFile, "attribute {} is not a finite number", name);
  }
  return list->front();
}

Result<std::string_view> NodeReader::Text(std::string_view name) {
  const auto* text = Find<std::string>(name);
  if (text == nullptr) return Fail(ErrorCode::kBadFile, "attribute {} is not text", name);
  return *text;
}

Status NodeReader::CheckAllRead() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!read_attributes_.contains(name)) {
      return Fail(ErrorCode::kUnsupported, "attribute {} needs a newer Hearth", name);
    }
  }
  for (int index = 0; index < inputs(); ++index) {
    if (HasInput(index) && !read_inputs_.contains(index)) {
      return Fail(ErrorCode::kUnsupported, "input {} needs a newer Hearth", index);
    }
  }
  if (read_outputs_.size() != node_.outputs.size()) {
    return Fail(ErrorCode::kUnsupported, "its {} outputs need a newer Hearth", outputs());
  }
  return {};
}

Result<plan::PositionTable> ReadPositionTable(NodeReader& node, int table_rows) {
  GraphContext& context = node.context();
  HEARTH_ASSIGN(const int short_rows, node.OptionalInt("short_rows", 0, context.context_length));
  if (table_rows - short_rows < context.context_length)
    return Misshapen("its table is shorter than the context");
  if (short_rows != 0) {
    if (context.short_context != 0 && context.short_context != short_rows)
      return Misshapen("its short_rows differ from another node's");
    context.short_context = short_rows;
  }
  return plan::PositionTable{table_rows, short_rows};
}

Result<Weights> ReadMatrix(NodeReader& node, int input) {
  const auto list = [&](std::string_view name) {
    return node.Ints(name).value_or(std::span<const int64_t>());
  };
  HEARTH_ASSIGN(const Weights weights, node.Matrix(input));
  return MatrixAttributes{list(kFloatActivations), list(kScaleExponents)}.Apply(weights, input);
}

}  // namespace hearth
