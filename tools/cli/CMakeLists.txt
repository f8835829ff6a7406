hearth_program(hearth
  SOURCES external.cpp generate_commands.cpp json.cpp main.cpp model_commands.cpp terminal.cpp
  PRIVATE hearth_client CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
