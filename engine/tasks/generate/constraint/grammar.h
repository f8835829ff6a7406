// A context-free grammar of bytes.
//
//   Grammar grammar;
//   const Rule digits = grammar.Repeat(grammar.Bytes("09"), 1, 3);
//   if (!grammar.Finish(grammar.Sequence({digits, grammar.Literal("%")}))) ...
//
// A rule may be left-recursive only through choices, and a repeated rule must not match the empty
// text.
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
  // About 100 bytes each. Builders check this as they go.
  static constexpr size_t kMaxRules = 1 << 18;

  enum class Kind : uint8_t { kBytes, kSequence, kChoice, kRepeat, kState };
  // A schema's numeric bounds can create a hundred thousand nodes, so the struct is kept small.
  struct Node {
    std::vector<Rule> parts;
    Kind kind;
    bool possible = false;  // Whether any text matches it.
    int least = 0;
    int most = 0;
    int byte_set = 0;  // For kBytes.
  };

  // Matches one byte. `ranges` is a list of inclusive pairs: a first byte and a last.
  Rule Bytes(std::string_view ranges);
  Rule Literal(std::string_view text);
  // The text, but each run of white space in it may be left out.
  Rule LooseLiteral(std::string_view text);
  Rule OneOf(std::vector<std::string> texts);
  Rule Sequence(std::vector<Rule> parts) { return Add({std::move(parts), Kind::kSequence}); }
  Rule Choice(std::vector<Rule> parts) { return Add({std::move(parts), Kind::kChoice}); }
  Rule Repeat(Rule part, int least, int most) {
    return Add({.parts = {part}, .kind = Kind::kRepeat, .least = least, .most = most});
  }
  Rule Optional(Rule part) { return Repeat(part, 0, 1); }

  // A state of an automaton, from which an end must be reachable. It may be entered after at most
  // `most_edges` edges, which bounds a text's length without a state for each length.
  Rule State(bool may_end, int most_edges) {
    return Add({.kind = Kind::kState, .least = may_end ? 0 : 1, .most = most_edges});
  }
  void AddEdge(Rule state, Rule over, Rule to) {
    nodes_[state].parts.insert(nodes_[state].parts.end(), {over, to});
  }

  // Lets a choice be used before its parts exist.
  void Extend(Rule choice, Rule part) { nodes_[choice].parts.push_back(part); }

  // Returns false if no text matches `root`.
  bool Finish(Rule root);

  Rule root() const { return root_; }
  const Node& operator[](Rule rule) const { return nodes_[rule]; }
  const std::bitset<256>& BytesOf(Rule rule) const { return byte_sets_[nodes_[rule].byte_set]; }
  size_t size() const { return nodes_.size(); }
  bool is_too_large() const { return size() > kMaxRules; }

 private:
  Rule Add(Node node);
  Rule Trie(std::span<const std::string> sorted, size_t depth);

  std::vector<Node> nodes_;
  std::vector<std::bitset<256>> byte_sets_;
  std::map<std::string, Rule, std::less<>> byte_rules_;
  Rule root_ = 0;
};

}  // namespace hearth
