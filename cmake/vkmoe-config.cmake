# What find_package(vkmoe) reads.
include("${CMAKE_CURRENT_LIST_DIR}/vkmoe-targets.cmake")

# Only the static libraries beyond the core need json-c. Where it is absent, CMake tells their users.
if(TARGET vkmoe::vkmoe-static AND NOT TARGET json-c::json-c)
  find_package(json-c CONFIG QUIET)
endif()

if("mpi" IN_LIST vkmoe_FIND_COMPONENTS)
  include(CMakeFindDependencyMacro)
  find_dependency(MPI COMPONENTS C)
  include("${CMAKE_CURRENT_LIST_DIR}/vkmoe-mpi-targets.cmake" OPTIONAL RESULT_VARIABLE vkmoe_mpi_FOUND)
  if(NOT vkmoe_mpi_FOUND AND vkmoe_FIND_REQUIRED_mpi)
    set(vkmoe_FOUND FALSE)
    set(vkmoe_NOT_FOUND_MESSAGE "vkmoe was installed without its component mpi.")
  endif()
endif()
