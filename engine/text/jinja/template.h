// The part of Jinja that chat templates use, with the settings and additions of transformers.
//
//   HEARTH_ASSIGN(const Template greeting, Template::Parse("Hello {{ name | trim }}"));
//   HEARTH_ASSIGN(const MarkedText text, greeting.Render({{Value::String("name"), name}}));
//
// Whatever is made from a marked string stays marked. Any thread may render a template.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "engine/base/result.h"
#include "engine/text/jinja/syntax.h"
#include "engine/text/jinja/value.h"
#include "engine/text/marked_text.h"

namespace hearth::jinja {

class Template {
 public:
  static Result<Template> Parse(std::string_view source);

  // Of two variables with one name, the later wins. Their strings must be valid UTF-8.
  Result<MarkedText> Render(const Entries& variables) const;

  // The filters and tests that the template uses but Hearth does not implement.
  const std::set<std::string>& missing() const { return missing_; }

 private:
  Block body_;
  std::set<std::string> missing_;
};

}  // namespace hearth::jinja
