#include "engine/generate/constraint/grammar.h"

#include <algorithm>

namespace hearth {

Rule Grammar::Add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size()) - 1;
}

Rule Grammar::Bytes(std::string_view ranges) {
  if (const auto known = byte_rules_.find(ranges); known != byte_rules_.end()) return known->second;
  Node node{Kind::kBytes};
  for (size_t at = 0; at + 1 < ranges.size(); at += 2) {
    const int last = static_cast<uint8_t>(ranges[at + 1]);
    for (int byte = static_cast<uint8_t>(ranges[at]); byte <= last; ++byte) node.bytes.set(byte);
  }
  return byte_rules_[std::string(ranges)] = Add(std::move(node));
}

Rule Grammar::Literal(std::string_view text) {
  std::vector<Rule> parts;
  parts.reserve(text.size());
  for (const char byte : text) parts.push_back(Bytes(std::string(2, byte)));
  return Sequence(std::move(parts));
}

Rule Grammar::OneOf(std::vector<std::string> texts) {
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  return texts.empty() ? Choice({}) : Trie(texts, 0);
}

// Texts share their starts, so that matching follows one path however many there are.
Rule Grammar::Trie(std::span<const std::string> sorted, size_t depth) {
  const std::string_view first = std::string_view(sorted.front()).substr(depth);
  const size_t shared =
      std::ranges::mismatch(first, std::string_view(sorted.back()).substr(depth)).in1 -
      first.begin();
  const Rule start = Literal(first.substr(0, shared));
  if (sorted.size() == 1) return start;
  depth += shared;
  std::vector<Rule> endings;
  for (auto group = sorted.begin(); group != sorted.end();) {
    const auto end = std::find_if(group + 1, sorted.end(), [&](const std::string& text) {
      return text.compare(depth, 1, *group, depth, 1) != 0;
    });
    endings.push_back(Trie({group, end}, depth));
    group = end;
  }
  return Sequence({start, Choice(std::move(endings))});
}

bool Grammar::Finish(Rule root) {
  std::vector<std::vector<Rule>> users(size());
  std::vector<int> missing(size());  // Parts that have yet to prove possible.
  std::vector<Rule> proven;
  for (Rule rule = 0; rule < std::ssize(nodes_); ++rule) {
    const Node& node = nodes_[rule];
    for (const Rule part : node.parts) users[part].push_back(rule);
    switch (node.kind) {
      case Kind::kBytes: missing[rule] = node.bytes.none(); break;
      case Kind::kSequence: missing[rule] = static_cast<int>(node.parts.size()); break;
      case Kind::kChoice: missing[rule] = 1; break;
      case Kind::kRepeat: missing[rule] = node.least > node.most ? 2 : node.least > 0; break;
    }
    if (missing[rule] == 0) proven.push_back(rule);
  }
  while (!proven.empty()) {
    const Rule rule = proven.back();
    proven.pop_back();
    nodes_[rule].possible = true;
    for (const Rule user : users[rule]) {
      if (--missing[user] == 0) proven.push_back(user);
    }
  }
  root_ = root;
  return nodes_[root].possible;
}

}  // namespace hearth
