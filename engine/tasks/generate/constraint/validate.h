// Whether a given value fits a schema, as an enum's values must fit the keywords beside it.
#pragma once

#include "engine/tasks/generate/constraint/schema.h"

namespace hearth {

// Formats are not checked. Work that passes the store's Effort gives any answer.
bool Fits(const Json& value, const Schema* schema, SchemaStore& store);

// Likewise, but leaves out the schema's `all`, `none` and `any`.
bool FitsOwnKeywords(const Json& value, const Schema& schema, SchemaStore& store);

// The schemas that `schema`, or all `facets`, give to a member or an item.
Schemas SchemasOfMember(const Schema& schema, const std::string& key, SchemaStore& store);
Schemas SchemasOfMember(const Schemas& facets, const std::string& key, SchemaStore& store);
const Schema* SchemaOfItem(const Schema& schema, size_t index);

}  // namespace hearth
