hearth_library(hearth_convert_passes
  SOURCES evaluate.cpp fold_views.cpp fuse_activations.cpp fuse_attention.cpp fuse_conv1d.cpp
          fuse_expert_loops.cpp fuse_patterns.cpp fuse_rotary.cpp keep_sampled_rows.cpp
          lower_optimized.cpp lower_mixtures.cpp pack_weights.cpp quantized_weights.cpp share_weights.cpp
          fuse_masked_attention.cpp simplify_shapes.cpp symbolic_shapes.cpp
          source_program.cpp split_products.cpp split_tables.cpp tidy_states.cpp weight_matrices.cpp
  PUBLIC hearth_convert_quantize)
