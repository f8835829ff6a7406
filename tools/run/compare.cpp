#include "tools/run/compare.h"

#include "engine/base/log.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/stored.h"

namespace hearth {
namespace {

Shape WithoutOnes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

Result<Tensor> ReadExpected(const Path& path, const Tensor& actual) {
  HEARTH_ASSIGN(const MappedFile file, MappedFile::Open(path));
  const TensorMemory memory;
  if (!IsNpy(file.bytes()))
    return FromStored(ElementType::kFloat32, actual.shape(), file.bytes(), memory);
  HEARTH_ASSIGN(Tensor expected, ParseNpy(file.bytes(), memory));
  if (WithoutOnes(expected.shape()) == WithoutOnes(actual.shape()) ||
      expected.shape() == Shape{actual.size()}) {
    return expected;
  }
  return Fail(ErrorCode::kInvalidArgument, "it has the shape {}, and the output {}",
              Describe(expected.shape()), Describe(actual.shape()));
}

}  // namespace

Status CompareOutput(std::span<const NamedTensor> outputs, const std::string& argument,
                     std::optional<Tolerance> given) {
  const NamedTensor* output = outputs.data();
  Path path = argument;
  for (const NamedTensor& each : outputs) {
    if (!argument.starts_with(each.name + "=")) continue;
    output = &each;
    path = argument.substr(each.name.size() + 1);
  }
  const Tensor& actual = output->tensor;
  const Result<Tensor> expected = ReadExpected(path, actual);
  if (!expected)
    return InContext(fmt::format("comparing {} with {}", output->name, path.string()),
                     expected.error());
  if (actual.size() == 0) return {};
  const Tolerance tolerance =
      given.value_or(IsFloat(actual.type()) ? kFloatTolerance : Tolerance());
  const Difference difference = Compare(actual, *expected, tolerance);
  const double got = actual.Number(difference.worst), wanted = expected->Number(difference.worst);
  const std::string worst =
      fmt::format("the worst element, at {}, is {:.9g} where {:.9g} is expected",
                  Describe(CoordinatesOf(difference.worst, actual.shape())), got, wanted);
  fmt::print("{} {}: {}; the largest error is {:.3g}\n", Printable(output->name),
             difference.mismatches == 0 ? "matches" : "does not match", worst, difference.largest);
  if (difference.mismatches == 0) return {};
  return Fail(ErrorCode::kNumerical,
              "{} of the {} elements of {} are past atol {:g} and rtol {:g}; {}",
              difference.mismatches, actual.size(), output->name, tolerance.absolute,
              tolerance.relative, worst);
}

}  // namespace hearth
