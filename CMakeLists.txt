cmake_minimum_required(VERSION 3.21)
project(vkmoe VERSION 0.1.0 LANGUAGES C)

option(VKMOE_TESTS "Build the tests (needs Check and Python 3)" OFF)
option(VKMOE_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${VKMOE_WERROR})
if(NOT MSVC)
  # Without contraction, a seed gives the same generated weights on every processor.
  add_compile_options(-Wall -Wextra -ffp-contract=off)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET json-c)
include(cmake/Vulkan.cmake)

# What every part of the libraries, and every test of their insides, is compiled with.
add_library(vkmoe-internal INTERFACE)
target_include_directories(vkmoe-internal INTERFACE include src shaders)
target_compile_definitions(vkmoe-internal INTERFACE VKMOE_VERSION="${PROJECT_VERSION}")
target_link_libraries(vkmoe-internal INTERFACE vkmoe-vulkan $<$<NOT:$<BOOL:${WIN32}>>:m>)

foreach(part model gpu checkpoint runtime)
  add_subdirectory(src/${part})
  target_link_libraries(vkmoe-${part} PRIVATE vkmoe-internal)
  target_compile_definitions(vkmoe-${part} PRIVATE VKMOE_BUILDING_SHARED)
endforeach()

# vkmoe_add_libraries(NAME PART...): the shared library NAME and the static one NAME-static.
function(vkmoe_add_libraries name)
  add_library(${name} SHARED)
  add_library(${name}-static STATIC)
  set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(NOT MSVC)
    set_target_properties(${name}-static PROPERTIES OUTPUT_NAME ${name})
  endif()
  foreach(library ${name} ${name}-static)
    target_include_directories(${library} PUBLIC include)
    target_link_libraries(${library} PRIVATE ${ARGN})
  endforeach()
endfunction()
vkmoe_add_libraries(vkmoe-core vkmoe-model vkmoe-gpu)
vkmoe_add_libraries(vkmoe vkmoe-model vkmoe-gpu vkmoe-checkpoint vkmoe-runtime)

add_subdirectory(tools/vkmoe)
if(VKMOE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
