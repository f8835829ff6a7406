hearth_library(hearth_wyoming_events COLD SOURCES event.cpp PUBLIC hearth_json)

hearth_program(hearth-wyoming COLD
  SOURCES main.cpp models.cpp session.cpp
  PRIVATE hearth_serving hearth_wyoming_events CLI11::CLI11)
