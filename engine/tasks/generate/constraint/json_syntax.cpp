#include "engine/tasks/generate/constraint/json_syntax.h"

#include "engine/tasks/generate/constraint/numbers.h"

namespace hearth {
namespace {

constexpr int kMaxIndent = 24;
constexpr int kMaxDigits = 17;
constexpr std::string_view kHex = "09afAF";

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar) : grammar_(grammar) {
  Grammar& g = grammar;
  space_ = g.Optional(g.Choice(
      {g.Literal(" "), g.Sequence({g.Literal("\n"), g.Repeat(g.Bytes("  \t\t"), 0, kMaxIndent)})}));
  comma_ = g.Sequence({g.Literal(","), space_});
  colon_ = g.Sequence({g.Literal(":"), g.Optional(g.Literal(" "))});
  character_ = Character();
  const Rule digit = g.Bytes("09");
  number_ = g.Sequence(
      {g.Optional(g.Literal("-")),
       g.Choice({g.Literal("0"), g.Sequence({g.Bytes("19"), g.Repeat(digit, 0, kMaxDigits)})}),
       g.Optional(g.Sequence({g.Literal("."), g.Repeat(digit, 1, kMaxDigits)})),
       g.Optional(
           g.Sequence({g.Bytes("eeEE"), g.Optional(g.Bytes("++--")), g.Repeat(digit, 1, 2)}))});
  any_ = g.Choice({number_, String(0, Grammar::kUnbounded), g.OneOf({"true", "false", "null"})});
  g.Extend(any_, Map(any_));
  g.Extend(any_, Array({}, any_, 0, Grammar::kUnbounded));
}

// Valid UTF-8, or an escape that is no half of a surrogate pair.
Rule JsonSyntax::Character() {
  Grammar& g = grammar_;
  const Rule tail = g.Bytes("\x80\xBF"), hex = g.Bytes(kHex);
  const Rule code = g.Choice({g.Sequence({g.Bytes("09acefACEF"), hex, hex, hex}),
                              g.Sequence({g.Bytes("ddDD"), g.Bytes("07"), hex, hex})});
  const Rule escaped =
      g.Choice({g.Bytes(R"(""\\//bbffnnrrtt)"), g.Sequence({g.Literal("u"), code})});
  return g.Choice({g.Bytes(" !#[]\x7F"), g.Sequence({g.Literal("\\"), escaped}),
                   g.Sequence({g.Bytes("\xC2\xDF"), tail}),
                   g.Sequence({g.Literal("\xE0"), g.Bytes("\xA0\xBF"), tail}),
                   g.Sequence({g.Bytes("\xE1\xEC\xEE\xEF"), tail, tail}),
                   g.Sequence({g.Literal("\xED"), g.Bytes("\x80\x9F"), tail}),
                   g.Sequence({g.Literal("\xF0"), g.Bytes("\x90\xBF"), tail, tail}),
                   g.Sequence({g.Bytes("\xF1\xF3"), tail, tail, tail}),
                   g.Sequence({g.Literal("\xF4"), g.Bytes("\x80\x8F"), tail, tail})});
}

Rule JsonSyntax::String(int least, int most) {
  const Rule quote = grammar_.Literal("\"");
  return grammar_.Sequence({quote, grammar_.Repeat(character_, least, most), quote});
}

Rule JsonSyntax::Date() {
  Grammar& g = grammar_;
  const Rule dash = g.Literal("-");
  const auto up_to = [&](std::vector<std::string> months, int day) {
    return g.Sequence({g.OneOf(std::move(months)), dash, PaddedIntegers(g, 1, day, 2)});
  };
  const Rule day = g.Choice({up_to({"01", "03", "05", "07", "08", "10", "12"}, 31),
                             up_to({"04", "06", "09", "11"}, 30), up_to({"02"}, 28)});
  const Rule fourth =
      g.Choice({g.OneOf({"04", "08"}), g.Sequence({g.Bytes("22446688"), g.Bytes("004488")}),
                g.Sequence({g.Bytes("1133557799"), g.Bytes("2266")})});
  const Rule leap_year = g.Choice(
      {g.Sequence({PaddedIntegers(g, 0, 99, 2), fourth}), g.Sequence({fourth, g.Literal("00")})});
  return g.Choice({g.Sequence({PaddedIntegers(g, 1, 9999, 4), dash, day}),
                   g.Sequence({leap_year, g.Literal("-02-29")})});
}

Rule JsonSyntax::Time() {
  Grammar& g = grammar_;
  const Rule sixtieths = g.Sequence({g.Literal(":"), PaddedIntegers(g, 0, 59, 2)});
  const Rule minutes = g.Sequence({PaddedIntegers(g, 0, 23, 2), sixtieths});
  return g.Sequence({minutes, sixtieths,
                     g.Optional(g.Sequence({g.Literal("."), g.Repeat(g.Bytes("09"), 1, 6)})),
                     g.Choice({g.Literal("Z"), g.Sequence({g.Bytes("++--"), minutes})})});
}

// Of days and less, in which RFC 3339 lets no unit between two others be left out.
Rule JsonSyntax::Duration() {
  Grammar& g = grammar_;
  const auto count = [&](std::string_view unit) {
    return g.Sequence({g.Repeat(g.Bytes("09"), 1, 6), g.Literal(unit)});
  };
  const Rule minutes = g.Sequence({count("M"), g.Optional(count("S"))});
  const Rule hours = g.Sequence({count("H"), g.Optional(minutes)});
  const Rule time = g.Sequence({g.Literal("T"), g.Choice({hours, minutes, count("S")})});
  return g.Sequence({g.Literal("P"), g.Choice({time, g.Sequence({count("D"), g.Optional(time)})})});
}

Rule JsonSyntax::Host() {
  Grammar& g = grammar_;
  const Rule word = g.Repeat(g.Bytes("09az"), 1, 20);
  const Rule label =
      g.Sequence({word, g.Repeat(g.Sequence({g.Literal("-"), word}), 0, 2), g.Literal(".")});
  return g.Sequence({g.Repeat(label, 1, 3), g.Repeat(g.Bytes("az"), 2, 12)});
}

std::optional<Rule> JsonSyntax::Formatted(std::string_view format) {
  Grammar& g = grammar_;
  std::vector<Rule> parts;
  if (format == "date") parts = {Date()};
  if (format == "time") parts = {Time()};
  if (format == "date-time") parts = {Date(), g.Literal("T"), Time()};
  if (format == "duration") parts = {Duration()};
  if (format == "uri") {
    const Rule rest = g.Repeat(g.Bytes("-9AZaz&&++::==??__~~"), 0, 256);
    parts = {g.OneOf({"http://", "https://"}), Host(),
             g.Optional(g.Sequence({g.Literal("/"), rest}))};
  }
  if (format == "email") {
    const Rule word = g.Repeat(g.Bytes("09AZaz++--__"), 1, 20);
    parts = {word, g.Repeat(g.Sequence({g.Literal("."), word}), 0, 2), g.Literal("@"), Host()};
  }
  if (format == "uuid" || format == "uuid4") {
    const auto hex = [&](int digits) { return g.Repeat(g.Bytes(kHex), digits, digits); };
    const Rule dash = g.Literal("-");
    const Rule version = format == "uuid" ? hex(1) : g.Literal("4");
    const Rule variant = format == "uuid" ? hex(1) : g.Bytes("89abAB");
    parts = {hex(8), dash, hex(4), dash, version, hex(3), dash, variant, hex(3), dash, hex(12)};
  }
  if (parts.empty()) return std::nullopt;
  return g.Sequence({g.Literal("\""), g.Sequence(std::move(parts)), g.Literal("\"")});
}

Rule JsonSyntax::Enclosed(std::string_view brackets, Rule inside, bool may_be_empty) {
  Grammar& g = grammar_;
  const Rule filled = g.Sequence({space_, inside, space_});
  return g.Sequence({g.Literal(brackets.substr(0, 1)), may_be_empty ? g.Optional(filled) : filled,
                     g.Literal(brackets.substr(1))});
}

Rule JsonSyntax::Array(std::span<const Rule> first, Rule rest, int least, int most) {
  Grammar& g = grammar_;
  if (least > most) return g.Choice({});
  const int listed = std::min(most, std::max(1, static_cast<int>(first.size())));
  Rule items = g.Repeat(g.Sequence({comma_, rest}), std::max(0, least - listed),
                        most == Grammar::kUnbounded ? most : most - listed);
  for (int index = listed - 1; index > 0; --index) {
    items = g.Sequence({comma_, first[index], items});
    if (index >= least) items = g.Optional(items);
  }
  items = most == 0 ? g.Choice({}) : g.Sequence({first.empty() ? rest : first[0], items});
  return Enclosed("[]", items, least == 0);
}

Rule JsonSyntax::Object(std::span<const Member> members) {
  Grammar& g = grammar_;
  // From the last member back: the members from here on, as the first and as later ones.
  Rule as_first = g.Choice({}), as_later = g.Sequence({});
  bool may_be_empty = true;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    const Rule onward =
        g.Sequence({g.Literal(member->quoted_key), colon_, member->value, as_later});
    may_be_empty = may_be_empty && !member->required;
    as_first = member->required ? onward : g.Choice({onward, as_first});
    as_later = g.Sequence({comma_, as_first});
    if (may_be_empty) as_later = g.Optional(as_later);
  }
  return Enclosed("{}", as_first, may_be_empty);
}

Rule JsonSyntax::Map(Rule value) {
  Grammar& g = grammar_;
  const Rule member = g.Sequence({String(0, Grammar::kUnbounded), colon_, value});
  return Enclosed(
      "{}", g.Sequence({member, g.Repeat(g.Sequence({comma_, member}), 0, Grammar::kUnbounded)}),
      /*may_be_empty=*/true);
}

}  // namespace hearth
