# What find_package(vkmoe) reads.
include("${CMAKE_CURRENT_LIST_DIR}/vkmoe-targets.cmake")

# Only this target needs json-c to link. Where it is absent, CMake tells those who use the target.
if(TARGET vkmoe::vkmoe-static AND NOT TARGET json-c::json-c)
  find_package(json-c CONFIG QUIET)
endif()
