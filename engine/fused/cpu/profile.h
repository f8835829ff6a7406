#pragma once

#include <functional>
#include <map>
#include <string>

namespace hearth {

// Where a decoder's time went.
struct Profile {
  std::map<std::string, double, std::less<>> seconds_by_operator;
};

}  // namespace hearth
