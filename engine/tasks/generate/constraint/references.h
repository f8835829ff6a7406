// Finds what a $ref names, within one schema document.
#pragma once

#include <map>
#include <string>

#include "engine/base/json.h"

namespace hearth {

class References {
 public:
  // `document` must outlive this.
  explicit References(const Json& document);

  // `holder` is an object of the document whose $ref is a string.
  Result<const Json*> Resolve(const Json& holder) const;

 private:
  void Index(const Json& value, const std::string* base, bool is_schema);

  const char* id_keyword_;
  std::map<std::string, const Json*> by_uri_;
  std::map<const Json*, const std::string*> bases_;  // Of each object that has a $ref.
};

}  // namespace hearth
