// The ways in which a value can fail a schema, for `not`, `if` and `oneOf`.
#pragma once

#include "engine/tasks/generate/constraint/schema.h"

namespace hearth {

struct Complement {
  Schemas ways;  // No value that fits one of them fits the schema.
  // Keywords whose failures `ways` leaves out, since no grammar holds them, and their types.
  std::vector<std::pair<std::string_view, Types>> left_out;
};

Complement ComplementOf(const Schema& schema, SchemaStore& store);

}  // namespace hearth
