// The `hearth` command's arguments.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstdio>
#include <string>

#include "tools/cli/commands.h"
#include "tools/cli/external.h"
#include "tools/cli/terminal.h"

namespace hearth::cli {
namespace {

using Command = int (*)(client::Client&, const Options&);

// Stricter than CLI11, which reads 010 as octal and lets -1 wrap around.
template <class Number>
Number ParseNumber(const std::string& flag, const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw CLI::ValidationError(flag, "'" + text + "' is not a valid number");
  }
  return number;
}

int32_t ParseCount(const std::string& flag, const std::string& text, int32_t least) {
  const auto count = ParseNumber<int32_t>(flag, text);
  if (count < least)
    throw CLI::ValidationError(flag, "it must be at least " + std::to_string(least));
  return count;
}

CLI::Option* AddText(CLI::App& command, const std::string& flag, const std::string& help,
                     const std::function<void(const std::string&)>& take) {
  const auto take_each = [take](const CLI::results_t& values) {
    for (const std::string& value : values) take(value);
    return true;
  };
  return command.add_option(flag, take_each, help)->type_name("TEXT");
}

template <class Number>
void AddNumber(CLI::App& command, const std::string& flag, std::optional<Number>& target,
               const std::string& help) {
  AddText(command, flag, help, [flag, &target](const std::string& text) {
    target = ParseNumber<Number>(flag, text);
  })->type_name(std::is_integral_v<Number> ? "N" : "X");
}

hearth_priority ParsePriority(const std::string& name) {
  if (name == "interactive") return HEARTH_PRIORITY_INTERACTIVE;
  if (name == "normal") return HEARTH_PRIORITY_NORMAL;
  if (name == "background") return HEARTH_PRIORITY_BACKGROUND;
  throw CLI::ValidationError("--priority", "expected interactive, normal or background");
}

client::Tokens ParseTokens(const std::string& list) {
  client::Tokens tokens;
  if (list.empty()) return tokens;
  for (std::string& id : CLI::detail::split(list, ',')) {
    tokens.push_back(ParseNumber<int32_t>("--tokens", CLI::detail::trim(id)));
  }
  return tokens;
}

void AddCommonFlags(CLI::App& command, Options& options) {
  command.add_option("--socket", options.socket, "The daemon's socket")->type_name("PATH");
  command.add_flag("--json", options.json, "Print one JSON value");
}

void AddPriorityFlag(CLI::App& command, Options& options) {
  AddText(command, "--priority", "interactive, normal (the default) or background",
          [&](const auto& name) { options.request.priority = ParsePriority(name); });
}

void AddSearchFlags(CLI::App& command, Options& options) {
  command.add_flag("--whole", options.whole, "Take all of the input as one text");
  command.add_flag_callback(
      "--no-truncate", [&] { options.truncates = false; },
      "Fail on a text that is too long, rather than cut it");
  AddPriorityFlag(command, options);
}

void AddSpeakFlags(CLI::App& command, Options& options) {
  command
      .add_option("-o,--output", options.output_path, "Default: standard output, as it is spoken")
      ->type_name("FILE.wav");
  command.add_option("--voice", options.voice, "One of those that hearth show lists");
  AddNumber(command, "--speed", options.speed, "From 0.25 to 4; 1 by default");
  AddNumber(command, "--seed", options.request.seed, "Default: a random one");
  AddPriorityFlag(command, options);
}

void AddAnswerFlags(CLI::App& command, Options& options) {
  client::Request& request = options.request;
  AddNumber(command, "--max-tokens", request.max_tokens, "The longest answer");
  AddText(command, "--stop", "End before this text; may be repeated", [&](const auto& text) {
    request.stop.push_back(text);
  })->take_all();
  AddNumber(command, "--temperature", request.temperature, "0 picks the likeliest token");
  AddNumber(command, "--top-k", request.top_k, "Keep the N likeliest tokens; 0 keeps all");
  AddNumber(command, "--top-p", request.top_p, "Keep the likeliest tokens that sum to X");
  AddNumber(command, "--min-p", request.min_p, "Drop tokens below X times the likeliest");
  AddNumber(command, "--repetition-penalty", request.repetition_penalty, "1 is no penalty");
  AddText(command, "--logit-bias", "Add to a token's logit; may be repeated",
          [&](const auto& pair) {
            const size_t cut = std::min(pair.find('='), pair.size());
            request.logit_bias[ParseNumber<int32_t>("--logit-bias", pair.substr(0, cut))] =
                ParseNumber<float>("--logit-bias", pair.substr(std::min(cut + 1, pair.size())));
          })
      ->type_name("ID=X")
      ->take_all();
  AddNumber(command, "--logprobs", request.top_logprobs,
            "In the JSON, with the N likeliest tokens'");
  command.add_option("--schema", options.schema_path, "Answer in JSON that fits this JSON Schema")
      ->type_name("FILE");
  command
      .add_flag_callback(
          "--any-json", [&] { request.json_schema = "{}"; }, "Answer in JSON")
      ->excludes("--schema");
  AddText(command, "--choice", "Answer with one of these; may be repeated", [&](const auto& text) {
    request.choices.push_back(text);
  })->take_all();
  AddText(command, "--pattern", "Answer with a match of this regular expression",
          [&](const auto& text) { request.pattern = text; });
  AddNumber(command, "--reasoning-budget", request.reasoning_budget,
            "In a chat, the most tokens of reasoning");
  AddNumber(command, "--seed", request.seed, "Default: a random one");
  AddPriorityFlag(command, options);
  AddText(command, "--conversation", "Append the input to this conversation", [&](const auto& id) {
    request.conversation = id;
  })->type_name("ID");
  command.add_flag("--drop-oldest-turns", request.drop_oldest_turns,
                   "When the context is full; by default that is an error");
  AddNumber(command, "--deadline-ms", request.deadline_ms, "End the answer after this long");
  command.add_flag_callback(
      "--no-speculation", [&] { request.speculate = false; }, "Decode one token a step");
  command.add_flag("--stats", options.stats, "Print the speed on standard error");
}

void AddGenerateFlags(CLI::App& command, Options& options) {
  client::Request& request = options.request;
  CLI::App& input = *command.add_option_group("input");
  input.require_option(1)->set_help_flag();
  AddText(input, "--prompt", "The text to continue",
          [&](const auto& text) { request.input = text; });
  AddText(input, "--tokens", "The ids to continue", [&](const auto& list) {
    request.input = ParseTokens(list);
  })->type_name("1,2,3");
  AddAnswerFlags(command, options);
}

void AddChatFlags(CLI::App& command, Options& options) {
  AddText(command, "--system", "The system prompt",
          [&](const auto& text) { options.system_prompt = text; });
  command.add_option("--messages", options.messages_path, "Start from this history")
      ->type_name("FILE.json");
  command.add_option("--template-variables", options.template_variables, "For the chat template")
      ->type_name("JSON");
  CLI::Option* image = AddText(command, "--image",
                               "A JPEG, PNG or WebP file for the first question; may be repeated",
                               [&](const auto& path) { options.picture_paths.push_back(path); })
                           ->type_name("FILE")
                           ->take_all();
  AddText(command, "--max-tiles", "Cut each picture into at most N tiles, which is quicker",
          [&](const auto& text) { options.max_tiles = ParseCount("--max-tiles", text, 1); })
      ->type_name("N")
      ->needs(image);
  command.add_flag_callback(
      "--no-history", [&] { options.keeps_history = false; },
      "Save none of the lines that you type");
  AddAnswerFlags(command, options);
}

CLI::App& Declare(CLI::App& parent, Options& options, Command& chosen, Command run,
                  const char* name, const char* summary, const std::string& example) {
  CLI::App& command = *parent.add_subcommand(name, summary);
  command.footer("Example: " + example)->callback([&chosen, run] { chosen = run; });
  AddCommonFlags(command, options);
  return command;
}

void DeclareConversationCommands(CLI::App& app, Options& options, Command& chosen) {
  CLI::App& group =
      *app.add_subcommand("conversation", "List, show, fork, rewind or delete your conversations");
  group.require_subcommand(1)->footer("Example: hearth conversation list");
  AddCommonFlags(group, options);
  const auto declare = [&](Command run, const char* name, const char* summary,
                           const char* more = "") -> CLI::App& {
    CLI::App& command =
        Declare(group, options, chosen, run, name, summary,
                std::string("hearth conversation ") + name + " smollm notes" + more);
    command.add_option("NAME", options.model, "The model's name")->required();
    command.add_option("ID", options.conversation, "The conversation")->required();
    return command;
  };
  Declare(group, options, chosen, ListConversations, "list", "List them",
          "hearth conversation list")
      .add_option("NAME", options.model, "Only those with this model");
  declare(ShowConversation, "show", "Print the messages that are in the context");
  declare(ForkConversation, "fork", "Copy one", " draft")
      .add_option("NEW_ID", options.new_conversation, "The copy")
      ->required();
  CLI::App& rewind =
      declare(RewindConversation, "rewind", "Take back the last turn, or more", " --turns 2");
  CLI::Option* back = AddText(rewind, "--turns", "Take back this many", [&](const auto& text) {
    options.kept_turns = -ParseCount("--turns", text, 1);
  });
  AddText(rewind, "--to", "Keep this many",
          [&](const auto& text) { options.kept_turns = ParseCount("--to", text, 0); })
      ->type_name("N")
      ->excludes(back->type_name("N"));
  declare(DeleteConversation, "delete", "Delete one");
}

void DeclareCommands(CLI::App& app, Options& options, Command& chosen) {
  const auto declare = [&](Command run, const char* name, const char* summary,
                           const std::string& example) -> CLI::App& {
    return Declare(app, options, chosen, run, name, summary, example);
  };
  const auto with_model = [&](CLI::App& command) -> CLI::App& {
    command.add_option("NAME", options.model, "The model's name")->required();
    return command;
  };
  with_model(declare(Add, "add", "Copy a package into the registry, under a name",
                     "hearth add smollm smollm.hearth"))
      .add_option("FILE", options.package_path, "A package from hearth-convert")
      ->required();
  declare(List, "list", "List the registered models", "hearth list");
  with_model(declare(Show, "show", "Describe a model", "hearth show smollm"));
  with_model(declare(Remove, "remove", "Delete a model", "hearth remove smollm"));
  with_model(declare(RollBack, "rollback", "Go back to a model's version before",
                     "hearth rollback smollm"));
  CLI::App& status = declare(ShowStatus, "status", "Describe the daemon", "hearth status --watch");
  status.add_flag("--watch", options.watch, "Print it again each second");
  status.add_flag("--prometheus", options.prometheus, "Print it for a collector")
      ->excludes("--json");
  DeclareConversationCommands(app, options, chosen);
  AddNumber(declare(Forget, "forget", "Erase your conversations, cached prompts and chat history",
                    "hearth forget"),
            "--uid", options.uid, "Those of this user instead; for root");
  declare(BackUp, "backup", "Save the models and every user's conversations in one file",
          "hearth backup monday.backup")
      .add_option("FILE", options.backup_path, "Replaced once the backup is whole")
      ->required();
  declare(Restore, "restore", "Bring back a backup, replacing what has the same names",
          "hearth restore monday.backup")
      .add_option("FILE", options.backup_path, "A file from hearth backup")
      ->required();
  AddGenerateFlags(with_model(declare(Generate, "generate", "Continue raw text or token ids",
                                      "hearth generate smollm --prompt 'Once' --max-tokens 40")),
                   options);
  AddChatFlags(with_model(declare(Chat, "chat", "Answer each line of standard input",
                                  "echo 'Why is the sky blue?' | hearth chat smollm")),
               options);
  with_model(declare(Tokenize, "tokenize", "Print the token ids of standard input",
                     "hearth tokenize smollm < notes.txt"));
  CLI::App& embed =
      with_model(declare(Embed, "embed", "Print a vector for each line of standard input",
                         "hearth embed minilm --json < titles.txt"));
  AddText(embed, "--prompt-name", "query, document, or another prompt that hearth show lists",
          [&](const auto& name) { options.prompt_name = name; });
  AddSearchFlags(embed, options);
  CLI::App& rerank = with_model(
      declare(Rerank, "rerank", "Score each line of standard input against a query",
              "hearth rerank reranker --query 'How long do eggs boil?' < notes.txt | sort -rg"));
  rerank.add_option("--query", options.query, "What the documents should answer")->required();
  AddSearchFlags(rerank, options);
  AddSpeakFlags(with_model(declare(Speak, "speak", "Say standard input aloud, as WAV",
                                   "echo 'Tea is ready.' | hearth speak voice | aplay")),
                options);
  for (const auto& [name, summary] : kExternalCommands) app.add_subcommand(name, summary);
}

int Main(int argc, char** argv);

// `hearth help conversation fork` is `hearth conversation fork --help`.
int Help(CLI::App& app, std::vector<std::string> topic) {
  CLI::App* command = &app;
  for (const std::string& name : topic) {
    const auto found =
        command->get_subcommands([&](CLI::App* each) { return each->get_name() == name; });
    if (found.empty()) {
      Complain("there is no command '" + name + "'; see --help");
      return kExitUsage;
    }
    command = found.front();
  }
  topic.insert(topic.begin(), "hearth");
  topic.emplace_back("--help");
  std::vector<char*> arguments(topic.size());
  std::ranges::transform(topic, arguments.begin(), [](std::string& word) { return word.data(); });
  return Main(static_cast<int>(arguments.size()), arguments.data());
}

int Main(int argc, char** argv) {
  if (const auto status = RunIfExternal({argv, static_cast<size_t>(argc)})) return *status;

  Options options;
  Command chosen = nullptr;
  CLI::App app("Talks to hearthd, this device's inference service.", "hearth");
  app.set_version_flag("--version", hearth_version());
  app.require_subcommand(0, 1)->footer("Example: hearth chat smollm");
  AddCommonFlags(app, options);
  DeclareCommands(app, options, chosen);
  std::vector<std::string> topic;
  CLI::App& help = *app.add_subcommand("help", "Describe a command");
  help.footer("Example: hearth help chat")->add_option("COMMAND", topic, "Default: list them all");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    Complain(std::string(error.what()) + "; see --help");
    return kExitUsage;
  }
  if (help.parsed()) return Help(app, std::move(topic));
  if (chosen == nullptr) {
    std::fputs(app.help().c_str(), stderr);
    return kExitUsage;
  }

  if (!options.schema_path.empty()) {
    auto schema = ReadText(options.schema_path);
    if (!schema) return Complain(schema.error().message);
    options.request.json_schema = std::move(*schema);
  }
  auto daemon = client::Client::Connect(options.socket);
  if (!daemon) return Complain(daemon.error().message);
  const int status = chosen(*daemon, options);
  return std::ferror(stdout) != 0 ? Complain("cannot write to standard output") : status;
}

}  // namespace
}  // namespace hearth::cli

int main(int argc, char** argv) {
  try {
    return hearth::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return hearth::cli::Complain(error.what());
  }
}
