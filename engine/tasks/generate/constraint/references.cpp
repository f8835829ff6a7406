#include "engine/tasks/generate/constraint/references.h"

#include <algorithm>

#include "engine/base/percent_decoding.h"

namespace hearth {
namespace {

// Bounds what nested relative identifiers add up to.
constexpr size_t kMaxUriBytes = 1024;

constexpr std::string_view kHoldValues[] = {"const", "default", "enum", "example", "examples"};
constexpr std::string_view kHoldNames[] = {
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"};

// RFC 3986, section 5.2, but for dot segments.
std::string Absolute(const std::string& base, const std::string& reference) {
  const size_t mark = reference.find_first_of(":/#");
  if (mark != std::string::npos && reference[mark] == ':') return reference;
  if (reference.empty() || reference[0] == '#') return base + reference;
  const size_t authority = base.find("//");
  const size_t path = authority == std::string::npos ? 0 : base.find('/', authority + 2);
  if (reference[0] == '/') return base.substr(0, path) + reference;
  if (path == std::string::npos) return base + "/" + reference;
  return base.substr(0, base.rfind('/') + 1) + reference;
}

// Later drafts have $id, and there zod writes `id` as a mere label.
bool IsDraft3Or4(const Json& document) {
  const std::string draft = Dump(Field(document, "$schema"));
  return draft.find("draft-03") != std::string::npos || draft.find("draft-04") != std::string::npos;
}

}  // namespace

References::References(const Json& document) : id_keyword_(IsDraft3Or4(document) ? "id" : "$id") {
  Index(document, &by_uri_.emplace("", &document).first->first, /*is_schema=*/true);
}

void References::Index(const Json& value, const std::string* base, bool is_schema) {
  if (value.is_primitive()) return;
  if (is_schema) {
    if (const Json& id = Field(value, id_keyword_); id.is_string()) {
      std::string uri = Absolute(*base, id).substr(0, kMaxUriBytes);
      if (uri.ends_with('#')) uri.pop_back();
      const std::string& stored = by_uri_.emplace(uri, &value).first->first;
      if (uri.find('#') == std::string::npos) base = &stored;
    }
    if (const Json& anchor = Field(value, "$anchor"); anchor.is_string())
      by_uri_.emplace(*base + "#" + anchor.get<std::string>(), &value);
    if (value.contains("$ref")) bases_[&value] = base;
  }
  for (const auto& entry : value.items()) {
    const auto is_among = [&](const auto& keywords) {
      return is_schema && std::ranges::count(keywords, entry.key()) != 0;
    };
    if (!is_among(kHoldValues)) Index(entry.value(), base, !is_among(kHoldNames));
  }
}

Result<const Json*> References::Resolve(const Json& holder) const {
  const std::string reference = holder["$ref"];
  const auto base = bases_.find(&holder);
  const std::string uri = Absolute(base != bases_.end() ? *base->second : "", reference);
  if (const auto named = by_uri_.find(uri); named != by_uri_.end()) return named->second;
  const size_t hash = std::min(uri.find('#'), uri.size());
  const auto resource = by_uri_.find(uri.substr(0, hash));
  HEARTH_REQUIRE(resource != by_uri_.end(),
                 "the $ref {:.80} must start with #, or name an $id of this schema", reference);
  const std::string pointer = PercentDecoded(uri.substr(std::min(hash + 1, uri.size())));
  try {
    return &resource->second->at(Json::json_pointer(pointer));
  } catch (const Json::exception&) {
    return Fail(ErrorCode::kInvalidArgument, "the $ref {:.120} leads to nothing", reference);
  }
}

}  // namespace hearth
