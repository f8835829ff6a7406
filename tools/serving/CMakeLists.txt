hearth_library(hearth_serving COLD SOURCES address.cpp caller.cpp PUBLIC hearth_base hearth_client)
