#pragma once

#include <memory>

#include "engine/base/file.h"
#include "engine/package/header.h"

struct XXH3_state_s;

namespace hearth {

// Finds damage and tells packages apart, at memory speed. It is no signature.
class ContentHasher {
 public:
  ContentHasher();
  ~ContentHasher();

  void Add(Bytes bytes);
  ContentHash Digest() const;

 private:
  std::unique_ptr<XXH3_state_s> state_;
};

}  // namespace hearth
