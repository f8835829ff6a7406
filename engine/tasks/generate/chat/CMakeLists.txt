hearth_library(hearth_chat
  SOURCES answer_guide.cpp answer_parser.cpp answer_rules.cpp argument_parser.cpp learn_calls.cpp
          learn_form.cpp markers.cpp template_probe.cpp tool_prompt.cpp tool_set.cpp value_reader.cpp
  PUBLIC hearth_constraint)
