add_subdirectory(policy)

hearth_library(hearth_scheduler
  SOURCES batch_step.cpp draft_lender.cpp gpu_lane.cpp model_host.cpp scheduler.cpp usage.cpp
          jobs/encoding_phase.cpp jobs/fiber.cpp
          jobs/generation_job.cpp jobs/graph_inputs.cpp jobs/graph_job.cpp jobs/reply.cpp
          jobs/room_job.cpp jobs/sliced_job.cpp jobs/speaking_job.cpp
          jobs/transcription_job.cpp
  PUBLIC hearth_check hearth_embed hearth_memory hearth_policy hearth_see hearth_speak
  PRIVATE PkgConfig::xxhash)
