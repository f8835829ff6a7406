// Arithmetic on token ids, such as replacing the ids that a table lacks. It is run for the whole
// vocabulary at conversion, and so becomes part of the look-up.
#pragma once

#include "converter/lift/tracer.h"

namespace hearth {

// Whether the node works element by element, on nothing of the text but token ids.
bool ComputesOnIds(Tracer& tracer);
Status LiftOnIds(Tracer& tracer);

// Lifts a look-up in a table.
Status LiftLookup(Tracer& tracer);

}  // namespace hearth
