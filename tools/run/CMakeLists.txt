hearth_program(hearth-run
  SOURCES compare.cpp image.cpp labels.cpp main.cpp registered_name.cpp
  PRIVATE hearth_client hearth_model hearth_place hearth_pictures hearth_see CLI11::CLI11)
