hearth_program(hearth-gateway
  SOURCES access.cpp audio_routes.cpp caller.cpp exchange.cpp main.cpp model_routes.cpp
          text_request.cpp text_routes.cpp
  PRIVATE hearth_audio hearth_client CLI11::CLI11 hearth_json PkgConfig::crypto
          PkgConfig::httplib)
