#include "engine/tensor/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace hearth {

Difference Compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kMasked = -1e4;
  const bool integers = !IsFloat(actual.type()) && !IsFloat(expected.type());
  Difference difference;
  double worst_share = 0;
  double error_squares = 0;
  double expected_squares = 0;
  for (int64_t index = 0; index < actual.size(); ++index) {
    const double got = actual.Number(index);
    const double wanted = expected.Number(index);
    const bool same = got == wanted || (std::isnan(got) && std::isnan(wanted));
    const bool finite = std::isfinite(got) && std::isfinite(wanted);
    double error = same ? 0 : finite ? std::abs(got - wanted) : kInfinity;
    // A double cannot tell neighbouring 64-bit integers apart.
    if (integers && same && actual.Int(index) != expected.Int(index)) error = 1;
    if (finite && !(same && wanted <= kMasked)) expected_squares += wanted * wanted;
    if (error == 0) continue;
    const double allowed = finite ? tolerance.absolute + tolerance.relative * std::abs(wanted) : 0;
    if (error > allowed) ++difference.mismatches;
    const double share = allowed > 0 ? error / allowed : kInfinity;
    if (share > worst_share || (share == worst_share && error > difference.largest)) {
      worst_share = share;
      difference.worst = index;
    }
    difference.largest = std::max(difference.largest, error);
    error_squares += error * error;
  }
  if (error_squares > 0) {
    difference.relative_error =
        std::sqrt(error_squares /
                  (expected_squares > 0 ? expected_squares : static_cast<double>(actual.size())));
  }
  return difference;
}

Shape CoordinatesOf(int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    coordinates[axis] = index % shape[axis];
  }
  return coordinates;
}

}  // namespace hearth
