hearth_library(hearth_terminal COLD SOURCES terminal.cpp PUBLIC hearth_client fmt::fmt)

hearth_program(hearth COLD
  SOURCES ask.cpp backup_commands.cpp chat_command.cpp chat_history.cpp conversation_commands.cpp
          external.cpp generate_commands.cpp json.cpp line_editor.cpp main.cpp model_commands.cpp
          paste.cpp search_commands.cpp speak_command.cpp status_command.cpp
  PRIVATE hearth_terminal CLI11::CLI11 hearth_ipc hearth_json hearth_pictures PkgConfig::edit)
