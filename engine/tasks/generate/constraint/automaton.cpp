#include "engine/tasks/generate/constraint/automaton.h"

#include <algorithm>
#include <deque>
#include <map>

#include "engine/text/unicode.h"

namespace hearth {
namespace {

// Of lookaheads that follow each other with no character between them.
constexpr int kMaxLookaheadDepth = 64;

// Gives equal values the same index.
template <class Value>
class Interned {
 public:
  int IndexOf(Value value) {
    const auto [entry, added] = indices_.try_emplace(std::move(value), values_.size());
    if (added) values_.push_back(&entry->first);
    return entry->second;
  }
  const Value& operator[](int index) const { return *values_[index]; }
  int size() const { return static_cast<int>(values_.size()); }

 private:
  std::map<Value, int> indices_;
  std::vector<const Value*> values_;
};

// A place in a pattern whose repeats are written out. A kChoice goes on at `next` or `other`, a
// lookahead tests `other`, and a kSequence is the end of a match.
struct Position {
  PatternNode::Kind kind;
  int next = 0;
  int other = 0;  // For a kCharacter, its set.
};

// A condition on the rest of the text.
struct Formula {
  enum Kind : uint8_t { kAnd, kOr, kNot, kAtEnd, kPosition };

  Kind kind;
  std::vector<int> parts;  // For a kPosition, that position, which expects a character.

  auto operator<=>(const Formula&) const = default;
};

class AutomatonBuilder {
 public:
  explicit AutomatonBuilder(Effort& effort) : effort_(effort) {}

  Result<Automaton> Build(const TextConditions& conditions) {
    std::vector<int> all;
    for (const TextCondition& condition : conditions) {
      HEARTH_ASSIGN(const PatternNode pattern, ParsePattern(condition.pattern, effort_));
      const PatternNode anything{.kind = Kind::kRepeat,
                                 .parts = {{Kind::kCharacter, {}, AllCharacters()}},
                                 .most = PatternNode::kUnbounded};
      const int found = Reach(Emit(anything, Emit(pattern, kMatched)), /*at_start=*/true, 0);
      all.push_back(condition.matches ? found : Not(found));
    }
    Automaton automaton;
    Interned<int> states;
    Interned<CharSet> edge_sets;
    states.IndexOf(Join(Formula::kAnd, all));
    for (int index = 0; index < states.size() && effort_.Spend(16); ++index) {
      Automaton::State& state = automaton.states.emplace_back();
      if (AcceptsEnd(states[index])) state.distance = 0;
      for (auto& [formula, ranges] : Successors(states[index]))
        state.edges.push_back({edge_sets.IndexOf(Normalized(ranges)), states.IndexOf(formula)});
    }
    HEARTH_TRY(effort_.Check());
    for (int index = 0; index < edge_sets.size(); ++index)
      automaton.character_sets.push_back(edge_sets[index]);
    return automaton;
  }

 private:
  using Kind = PatternNode::Kind;
  static constexpr int kMatched = 0;

  int Add(Position position) {
    positions_.push_back(position);
    return static_cast<int>(positions_.size()) - 1;
  }

  // Returns where `pattern` starts, if `next` follows it.
  int Emit(const PatternNode& pattern, int next) {
    if (!effort_.Spend(2 + pattern.characters.size() / 8)) return next;
    switch (pattern.kind) {
      case Kind::kCharacter: return Add({pattern.kind, next, sets_.IndexOf(pattern.characters)});
      case Kind::kStart:
      case Kind::kEnd: return Add({pattern.kind, next});
      case Kind::kAhead:
      case Kind::kNotAhead: return Add({pattern.kind, next, Emit(pattern.parts[0], kMatched)});
      case Kind::kRepeat: return EmitRepeat(pattern, next);
      case Kind::kSequence:
        for (size_t at = pattern.parts.size(); at-- > 0;) next = Emit(pattern.parts[at], next);
        return next;
      case Kind::kChoice: break;
    }
    int start = Emit(pattern.parts[0], next);
    for (size_t at = 1; at < pattern.parts.size(); ++at)
      start = Add({Kind::kChoice, start, Emit(pattern.parts[at], next)});
    return start;
  }

  int EmitRepeat(const PatternNode& repeat, int next) {
    int start = next;
    if (repeat.most == PatternNode::kUnbounded) {
      start = Add({Kind::kChoice, next});
      const int body = Emit(repeat.parts[0], start);
      positions_[start].other = body;
    } else {
      for (int count = repeat.least; count < repeat.most && effort_.Spend(1); ++count)
        start = Add({Kind::kChoice, next, Emit(repeat.parts[0], start)});
    }
    for (int count = 0; count < repeat.least && effort_.Spend(1); ++count)
      start = Emit(repeat.parts[0], start);
    return start;
  }

  int Intern(Formula formula) {
    const int known = formulas_.size();
    effort_.Spend(1 + formula.parts.size() / 2);
    const int index = formulas_.IndexOf(std::move(formula));
    if (index == known) effort_.Spend(8);
    return index;
  }

  int Not(int formula) {
    if (formula == true_ || formula == false_) return formula == true_ ? false_ : true_;
    return Intern({Formula::kNot, {formula}});
  }

  // Flattens and sorts, so that formulas which differ only in that are one state.
  int Join(Formula::Kind kind, const std::vector<int>& parts) {
    const int decisive = kind == Formula::kAnd ? false_ : true_;
    std::vector<int> flat;
    for (const int part : parts) {
      if (part == decisive) return part;
      const Formula& formula = formulas_[part];
      if (formula.kind != kind) flat.push_back(part);
      if (formula.kind == kind) flat.insert(flat.end(), formula.parts.begin(), formula.parts.end());
    }
    effort_.Spend(flat.size() / 2);
    std::ranges::sort(flat);
    flat.erase(std::unique(flat.begin(), flat.end()), flat.end());
    return flat.size() == 1 ? flat[0] : Intern({kind, std::move(flat)});
  }

  // What the text must be like to match from `start`.
  int Reach(int start, bool at_start, int depth) {
    if (const auto known = reached_.find({start, at_start}); known != reached_.end())
      return known->second;
    if (depth > kMaxLookaheadDepth) effort_.Exhaust();
    std::vector<int> ways, pending = {start};
    std::set<int> seen;
    while (!pending.empty() && effort_.Spend(2)) {
      const int at = pending.back();
      pending.pop_back();
      if (!seen.insert(at).second) continue;
      const auto [kind, next, other] = positions_[at];
      if (kind == Kind::kChoice) {
        pending.insert(pending.end(), {next, other});
      } else if (kind == Kind::kStart) {
        if (at_start) pending.push_back(next);
      } else if (kind == Kind::kCharacter) {
        ways.push_back(Intern({Formula::kPosition, {at}}));
      } else if (at == kMatched) {
        ways.push_back(true_);
      } else {
        const int rest = Reach(next, at_start, depth + 1);
        const int test = kind == Kind::kEnd ? at_end_ : Reach(other, at_start, depth + 1);
        ways.push_back(Join(Formula::kAnd, {kind == Kind::kNotAhead ? Not(test) : test, rest}));
      }
    }
    return reached_[{start, at_start}] = Join(Formula::kOr, ways);
  }

  // Calls `visit` for each formula that `root` is made of, parts first.
  template <class Visit>
  void ForEachPart(int root, const Visit& visit) {
    std::set<int> found = {root};
    for (std::vector<int> pending = {root}; !pending.empty() && effort_.Spend(2);) {
      const Formula& formula = formulas_[pending.back()];
      pending.pop_back();
      if (formula.kind == Formula::kPosition) continue;
      for (const int part : formula.parts) {
        if (found.insert(part).second) pending.push_back(part);
      }
    }
    // A formula is younger than its parts.
    for (const int index : found) visit(index, formulas_[index]);
  }

  // Replaces each kAtEnd and kPosition of `root` by what `leaf` gives for it.
  template <class Leaf>
  int Substitute(int root, const Leaf& leaf) {
    std::map<int, int> replaced;
    ForEachPart(root, [&](int index, const Formula& formula) {
      if (formula.kind == Formula::kAtEnd || formula.kind == Formula::kPosition) {
        replaced[index] = leaf(formula);
        return;
      }
      std::vector<int> parts = formula.parts;
      for (int& part : parts) part = replaced[part];
      replaced[index] = formula.kind == Formula::kNot ? Not(parts[0]) : Join(formula.kind, parts);
    });
    return replaced[root];
  }

  bool AcceptsEnd(int state) {
    return true_ == Substitute(state, [&](const Formula& leaf) {
             return leaf.kind == Formula::kAtEnd ? true_ : false_;
           });
  }

  // Splits the characters into classes, each of which a set has all of or none of.
  const std::vector<CharSet>& ClassesOf(const std::set<int>& sets) {
    const auto [entry, added] = classes_.try_emplace(sets, 1, AllCharacters());
    if (!added) return entry->second;
    for (const int set : sets) {
      const CharSet outside = Inverse(sets_[set]);
      std::vector<CharSet> finer;
      for (const CharSet& characters : entry->second) {
        if (!effort_.Spend(2 + (characters.size() + outside.size()) / 4)) break;
        for (const CharSet* side : {&sets_[set], &outside}) {
          if (CharSet part = Intersection(characters, *side); !part.empty())
            finer.push_back(std::move(part));
        }
      }
      entry->second = std::move(finer);
    }
    return entry->second;
  }

  // The states that follow, with the ranges of characters that lead to each.
  std::map<int, CharSet> Successors(int state) {
    std::set<int> sets;
    ForEachPart(state, [&](int /*index*/, const Formula& formula) {
      if (formula.kind == Formula::kPosition) sets.insert(positions_[formula.parts[0]].other);
    });
    std::map<int, CharSet> successors;
    for (const CharSet& characters : ClassesOf(sets)) {
      if (!effort_.Spend(1 + characters.size() / 4)) break;
      const int next = Substitute(state, [&](const Formula& leaf) {
        if (leaf.kind == Formula::kAtEnd) return false_;
        const Position position = positions_[leaf.parts[0]];
        if (!Contains(sets_[position.other], characters[0].first)) return false_;
        return Reach(position.next, /*at_start=*/false, 0);
      });
      if (next != false_) std::ranges::copy(characters, std::back_inserter(successors[next]));
    }
    return successors;
  }

  Effort& effort_;
  std::vector<Position> positions_ = {{Kind::kSequence}};
  Interned<CharSet> sets_;
  Interned<Formula> formulas_;
  const int true_ = formulas_.IndexOf({Formula::kAnd});
  const int false_ = formulas_.IndexOf({Formula::kOr});
  const int at_end_ = formulas_.IndexOf({Formula::kAtEnd});
  std::map<std::pair<int, bool>, int> reached_;
  std::map<std::set<int>, std::vector<CharSet>> classes_;
};

void FindDistances(std::vector<Automaton::State>& states) {
  std::vector<std::vector<int>> sources(states.size());
  std::deque<int> pending;
  for (int index = 0; index < std::ssize(states); ++index) {
    for (const Automaton::Edge& edge : states[index].edges) sources[edge.to].push_back(index);
    if (states[index].distance == 0) pending.push_back(index);
  }
  for (; !pending.empty(); pending.pop_front()) {
    for (const int source : sources[pending.front()]) {
      if (states[source].distance != Automaton::kNever) continue;
      states[source].distance = states[pending.front()].distance + 1;
      pending.push_back(source);
    }
  }
}

}  // namespace

Result<Automaton> Automaton::Of(const TextConditions& conditions, Effort& effort) {
  HEARTH_ASSIGN(Automaton automaton, AutomatonBuilder(effort).Build(conditions));
  FindDistances(automaton.states);
  return automaton;
}

bool Automaton::Accepts(std::string_view text) const {
  int state = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = CharacterAt(text, at);
    const auto edge = std::ranges::find_if(states[state].edges, [&](const Edge& candidate) {
      return Contains(character_sets[candidate.characters], character.code);
    });
    if (edge == states[state].edges.end()) return false;
    state = edge->to;
    at += character.size;
  }
  return states[state].distance == 0;
}

}  // namespace hearth
