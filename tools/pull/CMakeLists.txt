hearth_program(hearth-pull COLD
  SOURCES choose_files.cpp fetch_source.cpp http.cpp hub.cpp main.cpp original.cpp
          run_converter.cpp
  PRIVATE hearth_base hearth_terminal CLI11::CLI11 hearth_json PkgConfig::crypto
          PkgConfig::curl)
