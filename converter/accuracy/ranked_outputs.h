// Finds the outputs whose error says little about accuracy, because the smallest change in a score
// reorders them.
#pragma once

#include <set>
#include <string>

#include "engine/generic/generic_program.h"

namespace hearth {

// Returns the outputs that depend on indices which a node such as TopK picks from a product's
// results.
std::set<std::string> RankedOutputs(const GenericProgram& program);

}  // namespace hearth
