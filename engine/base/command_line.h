// Helpers for the `main` of every program that links the engine. They need CLI11.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "engine/base/log.h"
#include "engine/base/result.h"

namespace hearth {

// Returns the exit status if the program should end now: 0 after help, and 2 for wrong usage.
inline std::optional<int> Parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

// Adds an option that takes NAME=VALUE, split at the first "=".
inline CLI::Option* AddPairs(CLI::App& app, const std::string& flag, const std::string& form,
                             std::vector<std::pair<std::string, std::string>>& pairs,
                             const std::string& help) {
  const auto add = [=, &pairs](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      const size_t cut = word.find('=');
      if (cut == std::string::npos)
        throw CLI::ValidationError(flag, fmt::format("{} is not {}", word, form));
      pairs.emplace_back(word.substr(0, cut), word.substr(cut + 1));
    }
  };
  return app.add_option_function<std::vector<std::string>>(flag, add, help)->type_name(form);
}

// Adds an option that takes one of `names`, in any letter case, and sets the enumerator of that
// index.
template <class Enum>
CLI::Option* AddChoice(CLI::App& app, const std::string& flag,
                       std::span<const std::string_view> names, std::optional<Enum>& choice,
                       const std::string& help) {
  const std::vector<std::string> words(names.begin(), names.end());
  const auto set = [words, &choice](const std::string& word) {
    choice = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
  };
  return app.add_option_function<std::string>(flag, set, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case));
}

// Returns `body`'s exit status. If `body` fails or throws, prints the error and returns 1.
template <class Body>
int RunProgram(const char* name, const Body& body) {
  try {
    const Result<int> status = body();
    if (status) return *status;
    std::fprintf(stderr, "%s: %s\n", name, Printable(status.error().message).c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name, error.what());
  }
  return 1;
}

}  // namespace hearth
