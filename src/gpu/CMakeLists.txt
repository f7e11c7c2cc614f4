include(${PROJECT_SOURCE_DIR}/cmake/Shaders.cmake)

# Each shader, with its builds as the two digits ARITHMETIC and SUBGROUPS.
set(shaders
  pack:00 clear:00 bucket:00 combine:00 tiles_f32:00 tiles_packed:10,20 narrow_blocks:10,20
  ceiling_memory:00 ceiling_plain:00
  select:00,01 matvec_score:00,01
  matvec_up:00,01,10,11,20,21 matvec_down:00,01,10,11,20,21
  balance_mark:00,01 balance_tally:00 balance_summary:00 balance_bias:00 balance_claims:00
  balance_holders:00 narrow_rows:11 matrix_shared:31 probe:31)
set(matrix_shaders matrix_shared:11,21 matrix_registers:11 fused:11 probe:11,21 ceiling_matrix:11)

# The names exist in every build, so that kernel choice compiles the same.
set(names ${shaders} ${matrix_shaders})
list(TRANSFORM names REPLACE "(.*):.*" "X(\\1)")
list(REMOVE_DUPLICATES names)
list(JOIN names " " names)
file(CONFIGURE OUTPUT generated/shader_builds.h CONTENT "#define VKMOE_SHADERS(X) ${names}\n")
target_include_directories(vkmoe-internal SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(VKMOE_MATRIX_KERNELS)
  list(APPEND shaders ${matrix_shaders})
endif()
vkmoe_embed_shaders(embedded vkmoe_shaders ${PROJECT_SOURCE_DIR}/shaders/hardware ${shaders})

add_library(vkmoe-gpu OBJECT ${embedded}
  capabilities.c choice.c choice_few.c choice_many.c choice_matrix.c choice_tiles.c context.c
  device_features.c fallback.c forward.c functions.c loop_limit.c passes.c passes_few.c passes_many.c
  pipeline.c placement.c plan.c probe.c scratch.c table.c tuning.c tuning_text.c upload.c
  workloads.c)
add_subdirectory(../lab/gpu lab)
