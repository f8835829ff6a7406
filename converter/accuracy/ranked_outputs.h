// The outputs whose error says little: the least change of a score reorders them.
#pragma once

#include <set>
#include <string>

#include "engine/generic/generic_program.h"

namespace hearth {

// Those that depend on the indices that a node such as TopK chooses among a product's results.
std::set<std::string> RankedOutputs(const GenericProgram& program);

}  // namespace hearth
