#include "engine/tasks/speak/espeak.h"

#include <cstdlib>
#include <sstream>

#include "engine/tasks/speak/child_process.h"
#include "engine/tasks/speak/punctuation.h"
#include "engine/text/unicode.h"

namespace hearth {
namespace {

// espeak-ng prints no punctuation, and any number of lines for a line of input. So each clause is a
// line of its own, after this one: phonemes that every language has, at lengths that no text gives.
constexpr std::string_view kSeparator = "[[p:::tk:::p]]\n";

struct Clause {
  size_t sentence;
  std::string_view text;
  std::string_view punctuation;  // As phonemes.
};

// Leaves nothing that espeak-ng would obey. It takes [[ ]] for phonemes, even with a soft hyphen
// between the brackets, and control and private characters for commands. SSML needs an option.
std::string AsPlainText(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = CharacterAt(text, at);
    const std::string_view category = GeneralCategory(character.code);
    if (category == "Cc" || category == "Co" || IsWhiteSpace(character.code)) {
      plain += ' ';
    } else if (character.code == '[' || character.code == ']') {
      plain += character.code == '[' ? '(' : ')';
    } else {
      plain += text.substr(at, character.size);
    }
    at += character.size;
  }
  return plain;
}

// A full stop within a sentence is an abbreviation's.
void AddClauses(size_t sentence, std::string_view text, std::vector<Clause>& clauses) {
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = CharacterAt(text, at);
    const Mark* mark = FindMark(character.code);
    if (mark == nullptr) {
      at += character.size;
      continue;
    }
    const size_t end = EndOfMarks(text, at);
    if (text.substr(at).starts_with("...")) mark = FindMark(U'…');
    if (mark->code == '.' && end < text.size()) {
      at += character.size;
      continue;
    }
    if (end == text.size() || text[end] == ' ' || !mark->needs_space) {
      clauses.push_back({sentence, text.substr(start, end - start), mark->phonemes});
      start = end;
    }
    at = end;
  }
  if (start < text.size()) clauses.push_back({sentence, text.substr(start), ""});
}

// A word of another language comes as "(en)word(de)".
std::string WithoutLanguageFlags(std::string_view line) {
  std::string phonemes;
  bool in_flag = false;
  for (const char byte : line) {
    if (!in_flag && byte != '(') phonemes += byte;
    in_flag = byte == '(' || (in_flag && byte != ')');
  }
  return phonemes;
}

// The phonemes between the separators.
std::vector<std::string> SplitOutput(const std::string& output) {
  std::istringstream lines(output);
  std::string separator;
  std::getline(lines, separator);
  std::vector<std::string> clauses(1);
  for (std::string line; std::getline(lines, line);) {
    if (line == separator) {
      clauses.emplace_back();
    } else if (line = WithoutLanguageFlags(line); !line.empty()) {
      clauses.back() += (clauses.back().empty() ? "" : " ") + line;
    }
  }
  return clauses;
}

Result<std::string> RunEspeak(const std::string& espeak_voice, std::string input,
                              const std::function<bool()>& abandoned) {
  // Even with -q it makes the sound, which is least work at a high speed, and it would connect to
  // PulseAudio unless the list of servers is empty.
  ChildCommand command{{"espeak-ng", "-q", "--ipa", "-b", "1", "-s", "440", "-v", espeak_voice},
                       {"PULSE_SERVER=", "HOME=/nonexistent"},
                       std::move(input),
                       /*most_output_bytes=*/128 << 10,
                       std::chrono::seconds(10),
                       abandoned};
  if (const char* data = std::getenv("ESPEAK_DATA_PATH"))
    command.environment.push_back(std::string("ESPEAK_DATA_PATH=") + data);
  Result<std::string> output = RunChild(command);
  if (output) return output;
  if (output.error().code == ErrorCode::kNotFound) {
    return Fail(
        ErrorCode::kUnsupported,
        "this voice needs the program espeak-ng, which is not in the daemon's PATH; install "
        "the package espeak-ng");
  }
  return Fail(output.error().code, "{}; check that `espeak-ng -q --ipa -v {} 1` works",
              output.error().message, espeak_voice);
}

}  // namespace

Result<std::vector<std::string>> AskEspeak(const std::string& espeak_voice,
                                           std::span<const std::string> sentences,
                                           const std::function<bool()>& abandoned) {
  std::vector<std::string> plain(sentences.size());
  std::vector<Clause> clauses;
  for (size_t index = 0; index < sentences.size(); ++index)
    AddClauses(index, plain[index] = AsPlainText(sentences[index]), clauses);
  std::string input;
  for (const Clause& clause : clauses) input += fmt::format("{}{}\n", kSeparator, clause.text);
  HEARTH_ASSIGN(const std::string output, RunEspeak(espeak_voice, std::move(input), abandoned));
  const std::vector<std::string> spoken = SplitOutput(output);
  if (spoken.size() != clauses.size() || output.empty() || !IsValidUtf8(output))
    return Fail(ErrorCode::kIo, "espeak-ng did not give phonemes for each clause of the text");
  std::vector<std::string> phonemes(sentences.size());
  for (size_t index = 0; index < clauses.size(); ++index) {
    if (spoken[index].empty()) continue;
    phonemes[clauses[index].sentence].append(spoken[index]).append(clauses[index].punctuation);
  }
  return phonemes;
}

}  // namespace hearth
