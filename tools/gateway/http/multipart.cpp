#include "tools/gateway/http/multipart.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "engine/base/find_text.h"

namespace hearth::gateway {
namespace {

constexpr size_t kMaxFields = 256;
constexpr size_t kMaxPartHeaderBytes = 8192;

// The value of `; name=value` or `; name="value"`, or empty.
std::string_view Parameter(std::string_view header, std::string_view name) {
  const auto same = [](char given, char wanted) {
    return std::tolower(static_cast<uint8_t>(given)) == wanted;
  };
  for (size_t at = 0;
       (at = header.find_first_not_of("; \t", header.find(';', at))) != std::string_view::npos;) {
    std::string_view rest = header.substr(at);
    if (!std::ranges::equal(rest.substr(0, name.size()), name, same) ||
        !rest.substr(name.size()).starts_with('='))
      continue;
    rest.remove_prefix(name.size() + 1);
    return rest.starts_with('"') ? rest.substr(1, rest.find('"', 1) - 1)
                                 : rest.substr(0, rest.find_first_of("; \r"));
  }
  return "";
}

}  // namespace

Result<Form> ParseForm(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = Parameter(content_type, "boundary");
  HEARTH_REQUIRE(!boundary.empty(), "the body must be multipart/form-data, with a boundary");
  const std::string delimiter = fmt::format("\r\n--{}", boundary);
  const size_t first = FindText(body, std::string_view(delimiter).substr(2));
  HEARTH_REQUIRE(first != std::string_view::npos, "the form lacks its boundary");
  Form form;
  for (body.remove_prefix(first + delimiter.size() - 2); !body.starts_with("--");) {
    const size_t end = FindText(body, delimiter);
    const size_t blank = body.substr(0, std::min(end, kMaxPartHeaderBytes)).find("\r\n\r\n");
    HEARTH_REQUIRE(end != std::string_view::npos && blank != std::string_view::npos,
                   "a part of the form is malformed or cut off");
    HEARTH_REQUIRE(form.size() < kMaxFields, "the form has more than {} fields", kMaxFields);
    form.emplace(Parameter(body.substr(0, blank), "name"), body.substr(blank + 4, end - blank - 4));
    body.remove_prefix(end + delimiter.size());
  }
  return form;
}

}  // namespace hearth::gateway
