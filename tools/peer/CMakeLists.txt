set(VKMOE_GGML "" CACHE PATH "Where ggml is installed, for vkmoe-ggml")

# The files are looked for one by one: ggml's CMake package would bring in every backend that was
# built, with its BLAS or CUDA, and stop the whole configuration where one of those is missing.
if(VKMOE_GGML)
  set(search NO_CACHE NO_DEFAULT_PATH PATHS ${VKMOE_GGML} PATH_SUFFIXES include lib lib64 bin)
else()
  set(search NO_CACHE PATH_SUFFIXES ggml ../bin)
endif()
set(CMAKE_FIND_LIBRARY_SUFFIXES .so .dylib)
find_path(ggml_include ggml-vulkan.h ${search})
find_library(ggml_base ggml-base ${search})
find_library(ggml_vulkan ggml-vulkan ${search})
# The scheduler insists on a CPU backend. It computes nothing, so any variant will do.
find_library(ggml_cpu NAMES ggml-cpu ggml-cpu-x64 ggml-cpu-haswell ggml-cpu-armv8.0_1 ${search})
if(ggml_include)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ggml_include}/ggml.h)
  file(STRINGS ${ggml_include}/ggml.h ggml_functions REGEX "GGML_API")
endif()
if(NOT (ggml_functions MATCHES "ggml_argsort_top_k" AND ggml_functions MATCHES "ggml_fill"
        AND ggml_base AND ggml_vulkan AND ggml_cpu AND UNIX))
  if(VKMOE_GGML)
    message(FATAL_ERROR "VKMOE_GGML: ${VKMOE_GGML} lacks the headers of a recent ggml, or its "
      "shared libraries ggml-base, ggml-vulkan and ggml-cpu. See docs/performance.md.")
  endif()
  return()
endif()
message(STATUS "Found ggml, for vkmoe-ggml: ${ggml_vulkan}")

add_library(vkmoe-ggml-engine OBJECT backend.c check.c forward.c graph.c layer.c)
target_include_directories(vkmoe-ggml-engine PUBLIC .)
target_include_directories(vkmoe-ggml-engine SYSTEM PUBLIC ${ggml_include})
target_link_libraries(vkmoe-ggml-engine PUBLIC vkmoe-program-parts vkmoe-static
  ${ggml_vulkan} ${ggml_cpu} ${ggml_base})
foreach(function swiglu_clamp prec_set_acc)
  if(ggml_functions MATCHES "ggml_${function}\\(")
    string(TOUPPER HAS_GGML_${function} definition)
    target_compile_definitions(vkmoe-ggml-engine PRIVATE ${definition})
  endif()
endforeach()

add_executable(vkmoe-ggml main.c)
target_link_libraries(vkmoe-ggml PRIVATE vkmoe-ggml-engine)
set_target_properties(vkmoe-ggml PROPERTIES RUNTIME_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}>)
