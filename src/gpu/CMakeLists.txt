include(${PROJECT_SOURCE_DIR}/cmake/Shaders.cmake)

file(GLOB_RECURSE shaders CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/shaders/*.comp)
vkmoe_read_shaders(builds rows ${shaders})
file(CONFIGURE OUTPUT generated/shader_builds.h CONTENT "#define VKMOE_SHADERS(X)${rows}\n")
target_include_directories(vkmoe-internal SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated)
vkmoe_embed_shaders(embedded vkmoe_shaders ${PROJECT_SOURCE_DIR}/shaders/hardware ${builds})

add_library(vkmoe-gpu OBJECT ${embedded}
  capabilities.c choice.c choice_few.c choice_many.c choice_matrix.c choice_tiles.c choosing.c
  context.c context_setup.c device_features.c fallback.c forward.c functions.c jobs.c kernel.c
  loop_limit.c offsets.c passes.c passes_few.c passes_many.c pipeline.c plan.c probe.c scratch.c
  pipelines.c recording.c staging.c table.c tuning.c tuning_text.c upload.c workloads.c
  choice_attention.c choice_model.c model_layout.c model_plan.c model_sizes.c model_upload.c
  step.c step_attention.c step_inputs.c step_products.c)
add_subdirectory(../lab/gpu lab)
