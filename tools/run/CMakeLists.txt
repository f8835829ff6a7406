hearth_program(hearth-run SOURCES compare.cpp main.cpp PRIVATE hearth_runtime CLI11::CLI11)
