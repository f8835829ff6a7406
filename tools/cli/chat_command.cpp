// `hearth chat`.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "engine/base/file.h"
#include "tools/cli/ask.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/line_editor.h"
#include "tools/cli/terminal.h"
#include "tools/pictures/picture.h"

namespace hearth::cli {
namespace {

constexpr char kChatHelp[] =
    "/clear  Start over, keeping the system prompt\n"
    "/bye    Leave, as Ctrl-D does\n"
    "/help   Show this list\n"
    "Ctrl-C stops an answer. Pasted lines are one message.\n"
    "To send a word such as /bye to the model, put a space before it.\n";

// The line in lower case if it is a slash and one word, and else nothing. So a message can still
// start with a path.
std::optional<std::string> AsCommand(std::string line) {
  line.erase(line.find_last_not_of(" \t") + 1);
  const auto is_letter = [](unsigned char byte) { return byte < 0x80 && std::isalpha(byte) != 0; };
  if (line.size() < 2 || line[0] != '/' || !std::all_of(line.begin() + 1, line.end(), is_letter))
    return std::nullopt;
  for (char& letter : line) letter = static_cast<char>(std::tolower(letter));
  return line;
}

// Where the turn after the first `count` begins. Each begins with a user's message.
size_t EndOfTurns(const std::vector<client::Message>& history, size_t count) {
  for (size_t at = 0; at < history.size(); ++at) {
    if (history[at].role == "user" && count-- == 0) return at;
  }
  return history.size();
}

// The system prompt, and all but the first `dropped` turns.
std::vector<client::Message> WithoutTurns(std::vector<client::Message> history, size_t dropped) {
  if (dropped == 0) return history;
  const auto first = std::ranges::find_if(history, [](const client::Message& message) {
    return message.role != "system" && message.role != "developer";
  });
  history.erase(first, history.begin() + static_cast<ptrdiff_t>(EndOfTurns(history, dropped)));
  return history;
}

client::Result<std::vector<client::Message>> OpeningMessages(const Options& options) {
  std::vector<client::Message> messages;
  if (!options.messages_path.empty()) {
    const auto text = ReadText(options.messages_path);
    if (!text) return text.error();
    auto parsed = ParseMessages(*text);
    if (!parsed) {
      return client::Error{parsed.error().code,
                           fmt::format("{}: {}", options.messages_path, parsed.error().message)};
    }
    messages = std::move(*parsed);
  }
  if (options.system_prompt) {
    if (!messages.empty() && messages.front().role == "system") messages.erase(messages.begin());
    messages.insert(messages.begin(), {"system", Plain(*options.system_prompt)});
  }
  return messages;
}

Result<std::vector<client::Picture>> ReadPictures(const Options& options) {
  std::vector<client::Picture> pictures;
  for (const std::string& path : options.picture_paths) {
    HEARTH_ASSIGN(const std::string file, ReadFile(path, kMaxPictureFileBytes));
    HEARTH_ASSIGN(pictures.emplace_back(), DecodePicture(file, path));
    pictures.back().max_tiles = options.max_tiles;
  }
  return pictures;
}

// The next line that is not empty.
client::Result<std::optional<std::string>> ReadTurn(std::optional<LineEditor>& editor) {
  for (;;) {
    auto line = editor ? editor->Read() : ReadLine();
    if (!line || !*line) return line;
    std::optional<std::string>& text = *line;
    DropByteOrderMark(*text);
    if (!text->empty()) return line;
  }
}

class ChatSession {
 public:
  ChatSession(client::Client& daemon, const Options& options, std::vector<client::Message> opening,
              std::vector<client::Picture> pictures)
      : daemon_(daemon),
        options_(options),
        history_(std::move(opening)),
        unsent_pictures_(std::move(pictures)) {
    // Deleting a conversation would not reach a copy of its lines.
    if (isatty(STDIN_FILENO) != 0)
      editor_.emplace(options.keeps_history && !options.request.conversation);
  }

  // Returns the exit status.
  int Run() {
    if (!history_.empty() && history_.back().role == "user" && !Answer()) return kExitFailure;
    for (;;) {
      auto turn = ReadTurn(editor_);
      if (!turn) return Complain(turn.error().message);
      std::optional<std::string>& text = *turn;
      if (!text) break;
      // From a pipe or a file, every line is text for the model.
      if (const auto command = editor_ ? AsCommand(*text) : std::nullopt) {
        if (*command == "/bye") break;
        Obey(*command);
        continue;
      }
      history_.push_back({"user", std::move(*text)});
      if (!Answer()) return kExitFailure;
    }
    if (turns_.empty() && !editor_ && !options_.messages_path.empty()) {
      return Complain(fmt::format(
          "there is nothing to answer: standard input is empty, and {} does not end with the role "
          "\"user\"",
          options_.messages_path));
    }
    if (!unsent_pictures_.empty() && !editor_)
      return Complain("--image needs a question on standard input");
    if (options_.json) Print(ChatJson(turns_, history_));
    return kExitSuccess;
  }

 private:
  void Obey(const std::string& command) {
    if (command == "/help") {
      std::fputs(kChatHelp, stderr);
    } else if (command != "/clear") {
      Complain(fmt::format("there is no command {}; /help lists them", command));
    } else if (options_.request.conversation) {
      Complain(
          "/clear does not erase a stored conversation; leave with /bye, and use hearth "
          "conversation delete or another --conversation");
    } else {
      history_ = WithoutTurns(std::move(history_), SIZE_MAX);
      turns_.clear();
      dropped_turns_ = 0;
      std::fputs("[cleared]\n", stderr);
    }
  }

  // Answers the last message of the history. False if the chat cannot go on.
  bool Answer() {
    history_.back().pictures = std::exchange(unsent_pictures_, {});
    client::Request request = options_.request;
    request.input = client::Chat{
        WithoutTurns({history_.begin() + stored_messages_, history_.end()}, dropped_turns_),
        options_.template_variables};
    auto answer = Ask(daemon_, options_, request);
    // A person may take longer to type than the daemon stays.
    if (!answer && editor_ && answer.error().code == HEARTH_ERROR_UNAVAILABLE &&
        daemon_.Reconnect()) {
      answer = Ask(daemon_, options_, request);
    }
    if (!answer) {
      Complain(answer.error().message);
      unsent_pictures_ = std::move(history_.back().pictures);
      history_.pop_back();
      // A person can try a shorter question; a script should hear of the failure.
      return editor_ && answer.error().code != HEARTH_ERROR_UNAVAILABLE;
    }
    history_.push_back(
        {.role = "assistant", .content = answer->text, .reasoning = answer->reasoning});
    // A turn that was cancelled before it began is not stored, and goes with the next.
    const bool began = !answer->tokens.empty() || answer->finish.reason == HEARTH_FINISH_LENGTH;
    if (options_.request.conversation && began) stored_messages_ = std::ssize(history_);
    if (!options_.request.conversation) dropped_turns_ += answer->finish.dropped_turns;
    turns_.push_back(std::move(*answer));
    return true;
  }

  client::Client& daemon_;
  const Options& options_;
  std::optional<LineEditor> editor_;  // Only on a terminal.
  std::vector<client::Message> history_;
  std::vector<client::Picture> unsent_pictures_;  // They go with the next question.
  std::vector<client::Answer> turns_;
  ptrdiff_t stored_messages_ = 0;  // Of the history, in the daemon's conversation.
  size_t dropped_turns_ = 0;       // Without a conversation, the daemon does not remember them.
};

}  // namespace

int Chat(client::Client& daemon, const Options& options) {
  auto opening = OpeningMessages(options);
  if (!opening) return Complain(opening.error().message);
  // So that nobody types a question for a model that is not there.
  const auto model = daemon.ShowModel(options.model);
  if (!model) return Complain(model.error().message);
  auto pictures = ReadPictures(options);
  if (!pictures) return Complain(pictures.error().message);
  if (!pictures->empty() && !(*model)->takes_pictures)
    return Complain(fmt::format("the model {} takes no pictures", options.model));
  return ChatSession(daemon, options, std::move(*opening), std::move(*pictures)).Run();
}

}  // namespace hearth::cli
