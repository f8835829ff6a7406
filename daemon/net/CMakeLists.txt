hearth_library(hearth_net
  SOURCES connection.cpp event_loop.cpp identity.cpp listener.cpp pressure_watch.cpp refusal_log.cpp
          request_reader.cpp server.cpp
  PUBLIC hearth_daemon_base PkgConfig::uv
  PRIVATE PkgConfig::systemd PkgConfig::xxhash resolv)
