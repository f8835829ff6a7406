hearth_test(compile_text_test
  SOURCES compile_text_test.cpp
  PRIVATE hearth_convert_text hearth_text)
