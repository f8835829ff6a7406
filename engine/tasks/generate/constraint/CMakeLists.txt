hearth_library(hearth_constraint
  SOURCES automaton.cpp cases.cpp char_set.cpp complement.cpp formats.cpp grammar.cpp json_schema.cpp
          json_syntax.cpp matcher.cpp notation.cpp numbers.cpp pattern.cpp read_schema.cpp
          references.cpp schema.cpp schema_rules.cpp text_rules.cpp validate.cpp
  PUBLIC hearth_text hearth_json)
