#include "engine/tasks/generate/constraint/grammar.h"

#include <algorithm>
#include <numeric>

namespace hearth {

Rule Grammar::Add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size()) - 1;
}

Rule Grammar::Bytes(std::string_view ranges) {
  if (const auto known = byte_rules_.find(ranges); known != byte_rules_.end()) return known->second;
  Node node{.kind = Kind::kBytes, .byte_set = static_cast<int>(byte_sets_.size())};
  std::bitset<256>& bytes = byte_sets_.emplace_back();
  for (size_t at = 0; at + 1 < ranges.size(); at += 2) {
    const int last = static_cast<uint8_t>(ranges[at + 1]);
    for (int byte = static_cast<uint8_t>(ranges[at]); byte <= last; ++byte) bytes.set(byte);
  }
  return byte_rules_[std::string(ranges)] = Add(std::move(node));
}

Rule Grammar::Literal(std::string_view text) {
  std::vector<Rule> parts;
  parts.reserve(text.size());
  for (const char byte : text) parts.push_back(Bytes(std::string(2, byte)));
  return Sequence(std::move(parts));
}

Rule Grammar::LooseLiteral(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  std::vector<Rule> parts;
  for (size_t end = 0; !text.empty(); text.remove_prefix(end)) {
    const bool is_space = kSpace.find(text[0]) != std::string_view::npos;
    end = std::min(is_space ? text.find_first_not_of(kSpace) : text.find_first_of(kSpace),
                   text.size());
    const Rule run = Literal(text.substr(0, end));
    parts.push_back(is_space ? Optional(run) : run);
  }
  return parts.size() == 1 ? parts[0] : Sequence(std::move(parts));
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
  // The rules that use a part are users[first_user[part]] up to users[first_user[part + 1]].
  std::vector<int> first_user(size() + 1);
  for (const Node& node : nodes_) {
    for (const Rule part : node.parts) ++first_user[part];
  }
  std::partial_sum(first_user.begin(), first_user.end(), first_user.begin());
  std::vector<Rule> users(first_user.back());
  std::vector<int> missing(size());  // Parts that have yet to prove possible.
  std::vector<Rule> proven;
  for (Rule rule = 0; rule < std::ssize(nodes_); ++rule) {
    const Node& node = nodes_[rule];
    for (const Rule part : node.parts) users[--first_user[part]] = rule;
    switch (node.kind) {
      case Kind::kBytes: missing[rule] = BytesOf(rule).none(); break;
      case Kind::kSequence: missing[rule] = static_cast<int>(node.parts.size()); break;
      case Kind::kChoice: missing[rule] = 1; break;
      case Kind::kRepeat: missing[rule] = node.least > node.most ? 2 : node.least > 0; break;
      case Kind::kState: missing[rule] = 0; break;
    }
    if (missing[rule] == 0) proven.push_back(rule);
  }
  while (!proven.empty()) {
    const Rule rule = proven.back();
    proven.pop_back();
    nodes_[rule].possible = true;
    for (int at = first_user[rule]; at < first_user[rule + 1]; ++at) {
      if (--missing[users[at]] == 0) proven.push_back(users[at]);
    }
  }
  root_ = root;
  return nodes_[root].possible;
}

}  // namespace hearth
