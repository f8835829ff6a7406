hearth_program(hearth
  SOURCES conversation_commands.cpp external.cpp generate_commands.cpp json.cpp main.cpp
          model_commands.cpp status_command.cpp terminal.cpp
  PRIVATE hearth_client CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
