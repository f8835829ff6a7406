#include "engine/tensor/tensor.h"

namespace hearth {

ElementType HeldAs(ElementType type) {
  switch (type) {
    case ElementType::kFloat16:
    case ElementType::kBfloat16: return ElementType::kFloat32;
    case ElementType::kInt4: return ElementType::kInt8;
    case ElementType::kUint4: return ElementType::kUint8;
    default: return type;
  }
}

Tensor::Tensor(ElementType type, Shape shape, const void* data, std::shared_ptr<const void> owner)
    : type_(type),
      shape_(std::move(shape)),
      size_(*ElementCount(shape_)),
      data_(size_ > 0 ? const_cast<void*>(data) : nullptr),
      owner_(std::move(owner)) {}

Tensor Tensor::Fresh(ElementType type, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor(type, std::move(shape), data, std::move(owner));
  tensor.fresh_ = true;
  return tensor;
}

Tensor Tensor::Packed(Shape shape, std::shared_ptr<const Weights> weights) {
  Tensor tensor(ElementType::kFloat32, std::move(shape), nullptr, std::move(weights));
  tensor.packed_ = true;
  return tensor;
}

template <class T>
Tensor Tensor::Of(Shape shape, std::vector<T> elements) {
  const auto owned = std::make_shared<const std::vector<T>>(std::move(elements));
  const auto type = std::is_same_v<T, float> ? ElementType::kFloat32 : ElementType::kInt64;
  return {type, std::move(shape), owned->data(), owned};
}

template Tensor Tensor::Of(Shape, std::vector<float>);
template Tensor Tensor::Of(Shape, std::vector<int64_t>);

const Weights* Tensor::weights() const {
  return packed_ ? static_cast<const Weights*>(owner_.get()) : nullptr;
}

const TensorSequence* Tensor::sequence() const {
  return type_ == kSequenceType ? static_cast<const TensorSequence*>(owner_.get()) : nullptr;
}

Tensor Tensor::WithShape(Shape shape) const {
  Tensor tensor(type_, std::move(shape), data_, owner_);
  tensor.fresh_ = fresh_;
  return tensor;
}

Tensor Tensor::WithType(ElementType type) const {
  Tensor tensor = WithShape(shape_);
  tensor.type_ = type;
  return tensor;
}

double Tensor::Number(int64_t index) const {
  return VisitHeld(type_, [&]<class T>(T) { return static_cast<double>(data<T>()[index]); });
}

int64_t Tensor::Int(int64_t index) const {
  return VisitHeld(type_, [&]<class T>(T) { return ConvertElement<int64_t>(data<T>()[index]); });
}

std::vector<int64_t> Tensor::Ints() const {
  std::vector<int64_t> ints(size_);
  for (int64_t index = 0; index < size_; ++index) ints[index] = Int(index);
  return ints;
}

std::string Describe(const Tensor& tensor) {
  return Name(tensor.type()) + " " + Describe(tensor.shape());
}

}  // namespace hearth
