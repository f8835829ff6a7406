// The subcommands of `hearth` that talk to the daemon. Each returns the exit status.
#pragma once

#include <optional>
#include <string>

#include "ipc/client/hearth.hpp"

namespace hearth::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

struct Options {
  std::string socket;
  bool json = false;
  std::string model;
  std::string package_path;
  std::string backup_path;
  bool watch = false;
  bool prometheus = false;

  std::string conversation;
  std::string new_conversation;
  int32_t kept_turns = -1;  // Negative: from the end.
  std::optional<uint32_t> uid;

  client::Request request;  // Without its model.
  std::string schema_path;
  bool whole = false;
  bool truncates = true;
  bool stats = false;
  bool keeps_history = true;
  std::optional<std::string> system_prompt;
  std::string messages_path;
  std::string template_variables;
  std::vector<std::string> picture_paths;
  uint32_t max_tiles = 0;

  std::optional<std::string> prompt_name;
  std::string query;

  std::string output_path;
  std::string voice;
  std::optional<float> speed;
};

int Add(client::Client& daemon, const Options& options);
int List(client::Client& daemon, const Options& options);
int Show(client::Client& daemon, const Options& options);
int Remove(client::Client& daemon, const Options& options);
int RollBack(client::Client& daemon, const Options& options);
int ShowStatus(client::Client& daemon, const Options& options);

int ListConversations(client::Client& daemon, const Options& options);
int ShowConversation(client::Client& daemon, const Options& options);
int ForkConversation(client::Client& daemon, const Options& options);
int RewindConversation(client::Client& daemon, const Options& options);
int DeleteConversation(client::Client& daemon, const Options& options);
int Forget(client::Client& daemon, const Options& options);

int BackUp(client::Client& daemon, const Options& options);
int Restore(client::Client& daemon, const Options& options);

int Generate(client::Client& daemon, const Options& options);
int Chat(client::Client& daemon, const Options& options);
int Embed(client::Client& daemon, const Options& options);
int Rerank(client::Client& daemon, const Options& options);
int Speak(client::Client& daemon, const Options& options);
int Tokenize(client::Client& daemon, const Options& options);

}  // namespace hearth::cli
