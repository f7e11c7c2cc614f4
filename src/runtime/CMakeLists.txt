# volk defines a global for every Vulkan function. Renamed, none can clash with a host's own.
file(READ ${VKMOE_VOLK_DIR}/volk.h volk_header)
string(REGEX MATCHALL "extern PFN_vk[A-Za-z0-9]+|volk[A-Z][A-Za-z]+" names "${volk_header}")
list(REMOVE_DUPLICATES names)
list(TRANSFORM names REPLACE "^(extern PFN_)?(.+)$" "#define \\2 vkmoe_\\2\n")
list(JOIN names "" renames)
file(CONFIGURE OUTPUT generated/renamed_volk.h CONTENT "${renames}#include \"${VKMOE_VOLK_DIR}/volk.c\"\n")

add_library(vkmoe-runtime OBJECT
  ceilings.c chain.c convert.c device.c executor.c instance.c layer.c loader.c members.c memory.c pace.c
  paths.c plans.c queue.c run.c slice.c storage.c storage_pipelines.c uploads.c
  model/feed.c model/load.c model/shares.c model/steps.c
  placement/adapt.c placement/arrange.c placement/budget.c placement/dispatch.c placement/homes.c
  placement/move.c placement/pool.c placement/spread.c)
target_include_directories(vkmoe-runtime SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(vkmoe-runtime PRIVATE ${CMAKE_DL_LIBS})
add_subdirectory(../lab/runtime lab)
