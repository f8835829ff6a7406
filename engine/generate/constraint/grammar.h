// A context-free grammar of bytes.
//
//   Grammar grammar;
//   const Rule digits = grammar.Repeat(grammar.Bytes("09"), 1, 3);
//   if (!grammar.Finish(grammar.Sequence({digits, grammar.Literal("%")}))) ...
//
// A rule may start with itself only through choices, and what repeats must not match nothing.
#pragma once

#include <bitset>
#include <climits>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

using Rule = int;

class Grammar {
 public:
  static constexpr int kUnbounded = INT_MAX;

  enum class Kind : uint8_t { kBytes, kSequence, kChoice, kRepeat };
  struct Node {
    Kind kind;
    std::vector<Rule> parts;
    std::bitset<256> bytes;
    int least = 0;
    int most = 0;
    bool possible = false;  // Whether any text matches it.
  };

  // One byte. Each two bytes of `ranges` are a first and a last.
  Rule Bytes(std::string_view ranges);
  Rule Literal(std::string_view text);
  Rule OneOf(std::vector<std::string> texts);
  Rule Sequence(std::vector<Rule> parts) { return Add({Kind::kSequence, std::move(parts)}); }
  Rule Choice(std::vector<Rule> parts) { return Add({Kind::kChoice, std::move(parts)}); }
  Rule Repeat(Rule part, int least, int most) {
    return Add({Kind::kRepeat, {part}, {}, least, most});
  }
  Rule Optional(Rule part) { return Repeat(part, 0, 1); }

  // Lets a choice be used before its parts exist.
  void Extend(Rule choice, Rule part) { nodes_[choice].parts.push_back(part); }

  // False if no text matches.
  bool Finish(Rule root);

  Rule root() const { return root_; }
  const Node& operator[](Rule rule) const { return nodes_[rule]; }
  size_t size() const { return nodes_.size(); }

 private:
  Rule Add(Node node);
  Rule Trie(std::span<const std::string> sorted, size_t depth);

  std::vector<Node> nodes_;
  std::map<std::string, Rule, std::less<>> byte_rules_;
  Rule root_ = 0;
};

}  // namespace hearth
