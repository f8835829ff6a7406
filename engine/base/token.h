#pragma once

#include <cstdint>

namespace hearth {

using TokenId = int32_t;

}  // namespace hearth
