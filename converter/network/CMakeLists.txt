hearth_library(hearth_convert_network
  SOURCES calibrate_network.cpp conv_weights.cpp fuse_epilogues.cpp fuse_hard_swish.cpp
          graph_editor.cpp integer_weights.cpp lower_convolutions.cpp lower_qlinear.cpp
          move_channels.cpp network.cpp node_kinds.cpp use_integers.cpp
  PUBLIC hearth_convert_passes)
