#include "engine/tasks/generate/constraint/matcher.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/text/token_codes.h"
#include "engine/text/tokenizer.h"

namespace hearth {
namespace {

// The most ways in one state. In an ambiguous grammar their number can grow without bound.
constexpr size_t kMaxWays = 8192;

// What is kept between tokens: about a megabyte of each.
constexpr size_t kKeptStates = 1024;
constexpr size_t kKeptMasks = 48;

// These bound the memory and the time of checking the whole vocabulary once.
constexpr size_t kMaxPlaces = 1 << 18;
constexpr size_t kMaxStoredWays = 1 << 20;

}  // namespace

Matcher::Matcher(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer)
    : grammar_(std::move(grammar)), tokenizer_(&tokenizer) {
  Intern({});
  state_ = StateOf({PlaceOf(grammar_->root(), 0, kEnd)});
}

Matcher::Place Matcher::PlaceOf(Rule rule, int count, Place then) {
  const auto [entry, added] = places_.try_emplace({rule, count, then}, frames_.size());
  if (added) frames_.push_back(entry->first);
  return entry->second;
}

void Matcher::Unfold(Place place, std::vector<Place>& next) {
  const auto [rule, count, then] = Frame(frames_[place]);
  const Grammar::Node& node = (*grammar_)[rule];
  const auto enter = [&](Rule part, Place after) {
    if ((*grammar_)[part].possible) next.push_back(PlaceOf(part, 0, after));
  };
  if (node.kind == Grammar::Kind::kChoice) {
    for (const Rule part : node.parts) enter(part, then);
  } else if (node.kind == Grammar::Kind::kRepeat) {
    // Without an upper bound, counts past the lower one are all alike.
    const bool counts = node.most != Grammar::kUnbounded || count < node.least;
    if (count < node.most) enter(node.parts[0], PlaceOf(rule, count + counts, then));
    if (count >= node.least) next.push_back(then);
  } else if (node.kind == Grammar::Kind::kState) {
    const int edges = node.most == Grammar::kUnbounded ? 0 : count + 1;
    for (size_t at = 0; at < node.parts.size(); at += 2) {
      const Rule to = node.parts[at + 1];
      if (edges <= (*grammar_)[to].most) enter(node.parts[at], PlaceOf(to, edges, then));
    }
    if (node.least == 0) next.push_back(then);
  } else if (node.parts.empty()) {
    next.push_back(then);
  } else {
    const bool is_last = count + 1 == std::ssize(node.parts);
    enter(node.parts[count], is_last ? then : PlaceOf(rule, count + 1, then));
  }
}

Matcher::State Matcher::StateOf(std::vector<Place> places) {
  std::set<Place> seen;
  std::vector<Place> ways;
  for (size_t at = 0; at < places.size(); ++at) {
    const Place place = places[at];
    if (!seen.insert(place).second) continue;
    if (place == kEnd || (*grammar_)[std::get<0>(frames_[place])].kind == Grammar::Kind::kBytes) {
      ways.push_back(place);
    } else {
      Unfold(place, places);
    }
    if (ways.size() > kMaxWays || frames_.size() > kMaxPlaces) return kTooMany;
  }
  std::ranges::sort(ways);
  return Intern(std::move(ways));
}

Matcher::State Matcher::Intern(std::vector<Place> ways) {
  const auto [entry, added] = states_.try_emplace(ways, ways_.size());
  if (added) {
    stored_ways_ += ways.size();
    ways_.push_back(std::move(ways));
    transitions_.emplace_back().fill(kUnknown);
  }
  return entry->second;
}

// Finds it for all the bytes that the same ways take, as most in a string do.
Matcher::State Matcher::Transition(State from, uint8_t byte) {
  std::bitset<256> alike;
  alike.set();
  std::vector<Place> places;
  for (const Place place : ways_[from]) {
    if (place == kEnd) continue;
    const std::bitset<256>& bytes = grammar_->BytesOf(std::get<0>(frames_[place]));
    alike &= bytes[byte] ? bytes : ~bytes;
    if (bytes[byte]) places.push_back(std::get<2>(frames_[place]));
  }
  const bool is_full = stored_ways_ > kMaxStoredWays && !places.empty();
  const State to = is_full ? kTooMany : StateOf(std::move(places));
  for (size_t other = 0; other < alike.size(); ++other) {
    if (alike[other]) transitions_[from][other] = to;
  }
  return to;
}

bool Matcher::Restart(Rule rule, std::string_view text) {
  const State state = After(StateOf({PlaceOf(rule, 0, kEnd)}), text);
  if (state != kDead) state_ = state;
  return state != kDead;
}

Matcher::State Matcher::After(TokenId token) {
  const std::string_view bytes = tokenizer_->TokenBytes(token);
  if (bytes.empty()) {
    const std::string code = TokenCode(token);
    return code.empty() ? kDead : After(state_, code);
  }
  const State state = After(state_, bytes);
  return state == kDead || HasTokenCode(bytes) ? kDead : state;
}

Matcher::State Matcher::After(State state, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size() && state != kDead && state != kTooMany; ++at) {
    const auto byte = static_cast<uint8_t>(bytes[at]);
    const State known = transitions_[state][byte];
    state = known != kUnknown ? known : Transition(state, byte);
  }
  return state;
}

bool Matcher::EndsWithin(TokenId token) {
  State state = state_;
  for (const char& byte : tokenizer_->TokenBytes(token)) {
    state = After(state, {&byte, 1});
    if (state == kDead || state == kTooMany) return false;
    if (ways_[state].front() == kEnd) return true;
  }
  return false;
}

const std::vector<bool>& Matcher::AllowedTokens() {
  if (allowed_.size() == kKeptMasks) allowed_.clear();
  const auto [entry, added] = allowed_.try_emplace(state_, tokenizer_->vocabulary_size());
  for (TokenId token = 0; added && token < std::ssize(entry->second); ++token) {
    if (Allows(token)) entry->second[token] = true;
  }
  return entry->second;
}

Status Matcher::Accept(TokenId token) {
  State next = After(token);
  // It may be the states of other tokens that left no room.
  if (next == kTooMany && state_ != kTooMany) {
    ForgetStates();
    next = After(token);
  }
  if (next == kTooMany || next == kDead) {
    return Fail(ErrorCode::kResourceExhausted,
                "the schema has too many alternatives open at once; the limit is {}, and {} over "
                "all the tokens that could come next",
                kMaxWays, kMaxStoredWays);
  }
  state_ = next;
  if (ways_.size() > kKeptStates || frames_.size() > kMaxPlaces / 8 ||
      stored_ways_ > kMaxStoredWays / 8)
    ForgetStates();
  if (frames_.size() <= kMaxPlaces / 2) return {};
  return Fail(ErrorCode::kResourceExhausted,
              "the output nests too deeply, in a schema that is too ambiguous");
}

// Keeps only the current state, and the places that follow its ways.
void Matcher::ForgetStates() {
  const std::vector<Frame> frames = std::exchange(frames_, {{}});
  std::vector<Place> ways = std::move(ways_[state_]);
  std::vector<Place> renamed(frames.size(), kEnd);
  std::vector<bool> kept(frames.size());
  for (const Place way : ways) kept[way] = true;
  // A place is younger than the one that follows it.
  for (size_t place = frames.size(); --place > kEnd;) {
    if (kept[place]) kept[std::get<2>(frames[place])] = true;
  }
  places_.clear();
  for (size_t place = 1; place < frames.size(); ++place) {
    const auto [rule, count, then] = frames[place];
    if (kept[place]) renamed[place] = PlaceOf(rule, count, renamed[then]);
  }
  for (Place& way : ways) way = renamed[way];
  ways_.clear();
  states_.clear();
  stored_ways_ = 0;
  transitions_.clear();
  allowed_.clear();
  Intern({});
  state_ = Intern(std::move(ways));
}

}  // namespace hearth
