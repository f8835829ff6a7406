#include "engine/tasks/generate/constraint/text_rules.h"

#include <algorithm>

namespace hearth {

Rule TextRules::Character(const CharSet& set) {
  constexpr char32_t kFirstOfLength[] = {0, 0x80, 0x800, 0x10000, 0x110000};
  constexpr uint8_t kMarkers[] = {0, 0xC0, 0xE0, 0xF0};
  std::vector<Rule> lengths;
  for (int later = 0; later < 4; ++later) {
    const CharSet part =
        Intersection(set, {{kFirstOfLength[later], kFirstOfLength[later + 1] - 1}});
    if (!part.empty()) lengths.push_back(Encoded(part, later, kMarkers[later]));
  }
  return grammar_.Choice(std::move(lengths));
}

// The first byte is `marker` plus a number's high bits, and each later byte holds six more.
Rule TextRules::Encoded(const CharSet& set, int later_bytes, uint8_t marker) {
  if (const auto known = encoded_.find({set, later_bytes, marker}); known != encoded_.end())
    return known->second;
  const int shift = 6 * later_bytes;
  std::map<char32_t, CharSet> low_bits;
  for (const auto& [first, last] : set) {
    for (char32_t high = first >> shift; high <= last >> shift; ++high) {
      const char32_t base = high << shift;
      low_bits[high].emplace_back(std::max(first, base) - base,
                                  std::min<char32_t>(last - base, (1 << shift) - 1));
    }
  }
  std::map<CharSet, std::string> first_bytes;
  for (const auto& [high, low] : low_bits)
    first_bytes[low].append(2, static_cast<char>(marker | high));
  std::vector<Rule> parts;
  for (const auto& [low, ranges] : first_bytes) {
    const Rule first = grammar_.Bytes(ranges);
    parts.push_back(
        later_bytes == 0 ? first : grammar_.Sequence({first, Encoded(low, later_bytes - 1, 0x80)}));
  }
  return encoded_[{set, later_bytes, marker}] = grammar_.Choice(std::move(parts));
}

Rule TextRules::Texts(const Automaton& automaton, int most,
                      FunctionRef<Rule(const CharSet&)> spell) {
  const auto is_usable = [&](const Automaton::State& state) {
    return state.distance != Automaton::kNever && state.distance <= most;
  };
  if (!is_usable(automaton.states[0])) return grammar_.Choice({});
  std::vector<Rule> characters, states;
  characters.reserve(automaton.character_sets.size());
  states.reserve(automaton.states.size());
  for (const CharSet& set : automaton.character_sets) characters.push_back(spell(set));
  for (const Automaton::State& state : automaton.states) {
    states.push_back(grammar_.State(state.distance == 0,
                                    most == Grammar::kUnbounded ? most : most - state.distance));
  }
  for (size_t index = 0; index < states.size(); ++index) {
    for (const auto& [set, to] : automaton.states[index].edges) {
      if (is_usable(automaton.states[to]))
        grammar_.AddEdge(states[index], characters[set], states[to]);
    }
  }
  return states[0];
}

Rule TextRules::Texts(const Automaton& automaton, int most) {
  return Texts(automaton, most, [&](const CharSet& set) { return Character(set); });
}

}  // namespace hearth
