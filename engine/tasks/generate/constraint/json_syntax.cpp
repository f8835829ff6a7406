#include "engine/tasks/generate/constraint/json_syntax.h"

#include <algorithm>
#include <bit>

namespace hearth {
namespace {

constexpr int kMaxIndent = 24;
constexpr int kMaxDigits = 17;

CharSet NeedingEscapes(char quote) {
  const char32_t code = static_cast<uint8_t>(quote);
  return Normalized({{0, 0x1F}, {code, code}, {'\\', '\\'}});
}

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar, Notation notation)
    : grammar_(grammar), quotings_{{notation}}, text_(grammar) {
  Grammar& g = grammar;
  space_ = g.Optional(g.Choice(
      {g.Literal(" "), g.Sequence({g.Literal("\n"), g.Repeat(g.Bytes("  \t\t"), 0, kMaxIndent)})}));
  comma_ = g.Sequence({g.Literal(","), space_});
  colon_ = g.Sequence({g.Literal(":"), g.Optional(g.Literal(" "))});
  if (notation.takes_python_words && notation.escapes) {
    notation.quote = notation.quote == "'" ? "\"" : "'";
    quotings_.push_back({std::move(notation)});
  }
  for (Quoting& quoting : quotings_)
    quoting.any_character = AnyCharacter(quoting.notation.quote[0]);
  const Rule digit = g.Bytes("09");
  number_ = g.Sequence(
      {g.Optional(g.Literal("-")),
       g.Choice({g.Literal("0"), g.Sequence({g.Bytes("19"), g.Repeat(digit, 0, kMaxDigits)})}),
       g.Optional(g.Sequence({g.Literal("."), g.Repeat(digit, 1, kMaxDigits)})),
       g.Optional(
           g.Sequence({g.Bytes("eeEE"), g.Optional(g.Bytes("++--")), g.Repeat(digit, 1, 2)}))});
}

// Valid UTF-8, or an escape that is no lone half of a surrogate pair.
Rule JsonSyntax::AnyCharacter(char quote) {
  Grammar& g = grammar_;
  const Rule hex = g.Bytes("09afAF");
  const Rule code =
      g.Choice({g.Sequence({g.Bytes("09acefACEF"), hex, hex, hex}),
                g.Sequence({g.Bytes("ddDD"), g.Bytes("07"), hex, hex}),
                g.Sequence({g.Bytes("ddDD"), g.Bytes("89abAB"), hex, hex, g.Literal("\\u"),
                            g.Bytes("ddDD"), g.Bytes("cfCF"), hex, hex})});
  const Rule escaped = g.Choice(
      {g.Bytes(std::string(2, quote) + R"(\\//bbffnnrrtt)"), g.Sequence({g.Literal("u"), code})});
  const Rule plain = text_.Character(Inverse(NeedingEscapes(quote)));
  return g.Choice({plain, g.Sequence({g.Literal("\\"), escaped})});
}

// Only what needs an escape has one.
Rule JsonSyntax::EscapedCharacter(Quoting& quoting, const CharSet& set) {
  if (set == AllCharacters()) return quoting.any_character;
  const auto [entry, added] = quoting.characters.try_emplace(set);
  if (!added) return entry->second;
  const CharSet special = NeedingEscapes(quoting.notation.quote[0]);
  std::vector<std::string> escapes;
  for (const auto& [first, last] : Intersection(set, special)) {
    for (char32_t code = first; code <= last; ++code)
      escapes.push_back(quoting.notation.Escaped(static_cast<char>(code)));
  }
  return entry->second = grammar_.Choice(
             {text_.Character(Intersection(set, Inverse(special))), grammar_.OneOf(escapes)});
}

Rule JsonSyntax::Quoted(std::string_view quote, Rule text) {
  const Rule mark = grammar_.Literal(quote);
  return grammar_.Sequence({mark, text, mark});
}

Rule JsonSyntax::EscapedString(const CountRange& length) {
  std::vector<Rule> parts;
  parts.reserve(quotings_.size());
  for (const Quoting& quoting : quotings_)
    parts.push_back(Quoted(quoting.notation.quote,
                           grammar_.Repeat(quoting.any_character, length.least, length.most)));
  return grammar_.Choice(std::move(parts));
}

Rule JsonSyntax::EscapedString(const Automaton& automaton, int most) {
  std::vector<Rule> parts;
  for (Quoting& quoting : quotings_) {
    const auto spell = [&](const CharSet& set) { return EscapedCharacter(quoting, set); };
    parts.push_back(Quoted(quoting.notation.quote, text_.Texts(automaton, most, spell)));
  }
  return grammar_.Choice(std::move(parts));
}

Rule JsonSyntax::RawText(const Automaton& automaton, int most, std::string_view quote) {
  return Quoted(quote, text_.Texts(automaton, most));
}

std::vector<std::string> JsonSyntax::Spellings(const Json& value) const {
  std::vector<std::string> texts;
  for (const Quoting& quoting : quotings_) {
    if (std::optional<std::string> text = quoting.notation.Write(value))
      texts.push_back(std::move(*text));
  }
  return texts;
}

Rule JsonSyntax::Enclosed(std::string_view brackets, Rule inside, bool may_be_empty) {
  Grammar& g = grammar_;
  const Rule filled = g.Sequence({space_, inside, space_});
  return g.Sequence({g.Literal(brackets.substr(0, 1)), may_be_empty ? g.Optional(filled) : filled,
                     g.Literal(brackets.substr(1))});
}

Rule JsonSyntax::Items(std::span<const Rule> first, Rule rest, CountRange count) {
  Grammar& g = grammar_;
  const auto [least, most] = count;
  if (least > most || most == 0) return g.Choice({});
  const int listed = std::min(most, std::max(1, static_cast<int>(first.size())));
  Rule items = g.Repeat(g.Sequence({comma_, rest}), std::max(0, least - listed),
                        most == Grammar::kUnbounded ? most : most - listed);
  for (int index = listed - 1; index > 0; --index) {
    items = g.Sequence({comma_, first[index], items});
    if (index >= least) items = g.Optional(items);
  }
  return g.Sequence({first.empty() ? rest : first[0], items});
}

Rule JsonSyntax::InOrder(std::span<const Element> elements, std::optional<Rule> others,
                         CountRange count, Rule separator) {
  Grammar& g = grammar_;
  const int size = static_cast<int>(elements.size());
  if (count.least <= std::ranges::count_if(elements, &Element::required)) count.least = 0;
  if (!others && count.most >= size) count.most = Grammar::kUnbounded;
  const bool has_most = count.most != Grammar::kUnbounded;
  // How many elements came before matters only up to here.
  const int counted = std::min(size, has_most ? count.most : count.least);
  const Rule nothing = g.Choice({}), end = g.Sequence({});
  // For each such number, the rule for one or more elements from here on. It is built from the
  // last.
  std::vector<Rule> onward(counted + 1, nothing);
  for (int before = 0; others && before <= counted && before < count.most; ++before) {
    const Rule more =
        g.Repeat(g.Sequence({separator, *others}), std::max(0, count.least - before - 1),
                 has_most ? count.most - before - 1 : count.most);
    onward[before] = g.Sequence({*others, more});
  }
  bool may_end = true;
  for (auto element = elements.rbegin(); element != elements.rend(); ++element) {
    for (int before = 0; before <= counted && !g.is_too_large(); ++before) {
      const Rule more = g.Sequence({separator, onward[std::min(before + 1, counted)]});
      const Rule then = may_end && before + 1 >= count.least ? g.Choice({more, end}) : more;
      const Rule taken = before < count.most ? g.Sequence({element->rule, then}) : nothing;
      onward[before] = element->required ? taken : g.Choice({taken, onward[before]});
    }
    may_end = may_end && !element->required;
  }
  return onward[0];
}

Rule JsonSyntax::InAnyOrder(std::span<const Element> elements, CountRange count, Rule separator) {
  Grammar& g = grammar_;
  size_t required = 0;
  for (size_t index = 0; index < elements.size(); ++index)
    required |= elements[index].required ? size_t{1} << index : 0;
  // For each set of elements that came before, as bits: the rule for what follows them.
  std::vector<Rule> after(size_t{1} << elements.size());
  Rule next = 0;
  for (size_t used = after.size(); used-- > 0;) {
    std::vector<Rule> parts;
    for (size_t index = 0; index < elements.size() && std::popcount(used) < count.most; ++index) {
      if (const size_t more = used | size_t{1} << index; more != used)
        parts.push_back(g.Sequence({elements[index].rule, after[more]}));
    }
    next = g.Choice(std::move(parts));
    after[used] = g.Sequence({separator, next});
    if (std::popcount(used) >= count.least && (used & required) == required)
      after[used] = g.Optional(after[used]);
  }
  return next;
}

Rule JsonSyntax::RequiredInOrder(std::span<const Element> elements, Rule separator) {
  Grammar& g = grammar_;
  std::vector<Rule> optional, parts;
  for (const Element& element : elements) {
    if (!element.required) optional.push_back(element.rule);
  }
  const int most = static_cast<int>(optional.size());
  const Rule one = g.Choice(std::move(optional));
  const Rule more = g.Repeat(g.Sequence({separator, one}), 0, most);
  for (const Element& element : elements) {
    if (!element.required) continue;
    const Rule before = parts.empty() ? g.Repeat(g.Sequence({one, separator}), 0, most) : separator;
    parts.insert(parts.end(), {before, element.rule, more});
  }
  return parts.empty() ? g.Sequence({one, more}) : g.Sequence(std::move(parts));
}

}  // namespace hearth
