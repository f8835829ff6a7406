# The distribution's oneDNN uses GCC's OpenMP, whichever compiler builds Hearth.
hearth_library(hearth_generic
  SOURCES generic_program.cpp generic_run.cpp generic_step.cpp arena.cpp operator_library.cpp
          state_layout.cpp
          ops/attend.cpp
          ops/attention.cpp
          ops/binary.cpp
          ops/boxes.cpp
          ops/branch.cpp
          ops/cast.cpp
          ops/channels.cpp
          ops/checked_node.cpp
          ops/contrib_attention.cpp
          ops/conv.cpp
          ops/conv1d.cpp
          ops/conv2d.cpp
          ops/conv_window.cpp
          ops/einsum.cpp
          ops/gather.cpp
          ops/generate.cpp
          ops/grid_sample.cpp
          ops/hybrid.cpp
          ops/indices.cpp
          ops/loop.cpp
          ops/matmul.cpp
          ops/norm.cpp
          ops/op_call.cpp
          ops/operator_set.cpp
          ops/packed.cpp
          ops/pixel_window.cpp
          ops/pool.cpp
          ops/pool2d.cpp
          ops/qlinear.cpp
          ops/quantize.cpp
          ops/rearrange.cpp
          ops/recurrent.cpp
          ops/recurrent_functions.cpp
          ops/reduce.cpp
          ops/reshape.cpp
          ops/resize.cpp
          ops/roi_align.cpp
          ops/rotary.cpp
          ops/scan.cpp
          ops/scatter.cpp
          ops/sequence.cpp
          ops/signal.cpp
          ops/softmax.cpp
          ops/spectrogram.cpp
          ops/strides.cpp
          ops/tile_writer.cpp
          ops/unary.cpp
          ops/winograd.cpp
  PUBLIC hearth_matmul hearth_state hearth_tensor
  PRIVATE hearth_gpu ${CMAKE_DL_LIBS} ${DNNL_LIBRARY} gomp PkgConfig::kissfft)
# Named, it also vectorizes loops of any length, as -O3 would, without that level's build time.
target_compile_options(hearth_generic PRIVATE $<$<CONFIG:Release>:-ftree-vectorize>)
