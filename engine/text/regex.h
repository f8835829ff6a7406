// A compiled PCRE2 pattern over valid UTF-8. Any thread may use it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "engine/base/result.h"
#include "engine/text/unicode.h"

struct pcre2_real_code_8;

namespace hearth {

class Regex {
 public:
  static Result<Regex> Compile(std::string_view pattern);

  // Calls `Status visit(begin, end)` for each match, from left to right, until one fails.
  template <class Visit>
  Status ForEachMatch(std::string_view text, Visit visit) const {
    std::optional<size_t> last_end;
    for (size_t from = 0; from <= text.size();) {
      HEARTH_ASSIGN(const std::optional<Match> match, Find(text, from));
      if (!match) break;
      if (match->end == last_end) {  // An empty match does not count next to another.
        from += from < text.size() ? CharacterAt(text, from).size : 1;
        continue;
      }
      HEARTH_TRY(visit(match->begin, match->end));
      last_end = from = match->end;
    }
    return {};
  }

 private:
  struct Match {
    size_t begin;
    size_t end;
  };

  Result<std::optional<Match>> Find(std::string_view text, size_t from) const;

  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace hearth
