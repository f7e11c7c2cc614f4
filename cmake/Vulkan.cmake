# Finds the Vulkan headers, volk and glslang: under CMAKE_PREFIX_PATH, in the Vulkan SDK, or in the
# system. Defines the target vkmoe-vulkan.
find_path(VKMOE_VULKAN_INCLUDE vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include
  REQUIRED)
if(NOT VKMOE_CORE_ONLY)
  find_path(VKMOE_VOLK_DIR volk.c HINTS ENV VULKAN_SDK PATH_SUFFIXES volk include/volk Include/Volk
    REQUIRED)
endif()
find_program(VKMOE_GLSLANG NAMES glslang glslangValidator NAMES_PER_DIR HINTS ENV VULKAN_SDK
  PATH_SUFFIXES bin REQUIRED)

# Sets RESULT to whether glslang and the headers know cooperative matrices.
function(vkmoe_check_matrices result)
  file(STRINGS ${VKMOE_VULKAN_INCLUDE}/vulkan/vulkan_core.h headers_have_them
    REGEX "define VK_KHR_cooperative_matrix 1")
  file(WRITE ${PROJECT_BINARY_DIR}/matrices.comp
    "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
  execute_process(COMMAND ${VKMOE_GLSLANG} --target-env vulkan1.2 matrices.comp -o matrices.spv
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE glslang_failed OUTPUT_QUIET ERROR_QUIET)
  if(headers_have_them AND NOT glslang_failed)
    set(${result} TRUE PARENT_SCOPE)
  else()
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Puts conda-forge's glslang and headers into the build folder, and uses those from now on.
function(vkmoe_take_from_conda)
  set(root ${PROJECT_BINARY_DIR}/conda)
  file(STRINGS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/conda-packages.txt packages)
  message(STATUS "Taking glslang and Vulkan headers from conda-forge, for the matrix kernels")
  file(REMOVE_RECURSE ${root})
  execute_process(
    COMMAND ${VKMOE_CONDA} create -q -y -p ${root} --override-channels -c conda-forge ${packages}
    RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(WARNING "${VKMOE_CONDA} could not install them (${failed}):\n${output}")
    return()
  endif()
  if(CMAKE_HOST_WIN32)
    string(APPEND root /Library)
    set(suffix .exe)
  endif()
  set(VKMOE_GLSLANG ${root}/bin/glslang${suffix} CACHE FILEPATH "From conda-forge" FORCE)
  set(VKMOE_VULKAN_INCLUDE ${root}/include CACHE PATH "From conda-forge" FORCE)
endfunction()

if(VKMOE_MATRIX_KERNELS)
  vkmoe_check_matrices(new_enough)
  if(NOT new_enough)
    find_program(VKMOE_CONDA NAMES micromamba mamba conda)
    if(VKMOE_CONDA AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
      vkmoe_take_from_conda()
      vkmoe_check_matrices(new_enough)
    endif()
  endif()
  if(NOT new_enough)
    message(FATAL_ERROR
      "vkmoe's matrix kernels, which speed up prompts on GPUs with matrix units, need glslang 12.3 "
      "and Vulkan headers 1.3.255 or newer. One of these is older:\n"
      "  ${VKMOE_GLSLANG}\n  ${VKMOE_VULKAN_INCLUDE}/vulkan\n"
      "Do one of the following, and run the same command again:\n"
      "  - Put micromamba, mamba or conda on the PATH. The build then downloads both.\n"
      "  - Install the Vulkan SDK, set VULKAN_SDK to it, and delete any old build folder.\n"
      "  - Build without those kernels. With CMake: -DVKMOE_MATRIX_KERNELS=OFF\n"
      "    With pip: CMAKE_ARGS=-DVKMOE_MATRIX_KERNELS=OFF pip install ...\n")
  endif()
endif()

add_library(vkmoe-vulkan INTERFACE)
target_include_directories(vkmoe-vulkan SYSTEM INTERFACE ${VKMOE_VULKAN_INCLUDE})
target_compile_definitions(vkmoe-vulkan INTERFACE VK_NO_PROTOTYPES
  VKMOE_MATRIX_KERNELS=$<BOOL:${VKMOE_MATRIX_KERNELS}>)
