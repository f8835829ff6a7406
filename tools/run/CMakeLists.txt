hearth_program(hearth-run
  SOURCES compare.cpp main.cpp registered_name.cpp
  PRIVATE hearth_client hearth_model CLI11::CLI11)
