// Reads a JSON Schema of any draft from 3 to 2020-12, or of OpenAPI 3.0.
#pragma once

#include "engine/tasks/generate/constraint/schema.h"

namespace hearth {

// Refuses by name a keyword that is not implemented. `document` must outlive `store`.
Result<const Schema*> ReadSchema(const Json& document, SchemaStore& store);

}  // namespace hearth
