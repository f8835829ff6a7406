hearth_program(hearth-run SOURCES compare.cpp main.cpp PRIVATE hearth_model CLI11::CLI11)
