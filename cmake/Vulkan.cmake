# Finds the Vulkan headers, volk and glslang: under CMAKE_PREFIX_PATH, in the Vulkan SDK, or in the
# system. Defines the target vkmoe-vulkan, and VKMOE_MATRIX_KERNELS where they are new enough.
find_path(VKMOE_VULKAN_INCLUDE vulkan/vulkan_core.h HINTS ENV VULKAN_SDK PATH_SUFFIXES include
  REQUIRED)
if(NOT VKMOE_CORE_ONLY)
  find_path(VKMOE_VOLK_DIR volk.c HINTS ENV VULKAN_SDK PATH_SUFFIXES volk include/volk Include/Volk
    REQUIRED)
endif()
find_program(VKMOE_GLSLANG NAMES glslang glslangValidator NAMES_PER_DIR HINTS ENV VULKAN_SDK
  PATH_SUFFIXES bin REQUIRED)

file(STRINGS ${VKMOE_VULKAN_INCLUDE}/vulkan/vulkan_core.h headers_have_matrices
  REGEX "define VK_KHR_cooperative_matrix 1")
file(WRITE ${PROJECT_BINARY_DIR}/has_matrices.comp
  "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND ${VKMOE_GLSLANG} --target-env vulkan1.2 has_matrices.comp -o has_matrices.spv
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR} RESULT_VARIABLE glslang_lacks_matrices OUTPUT_QUIET ERROR_QUIET)
if(headers_have_matrices AND NOT glslang_lacks_matrices)
  set(VKMOE_MATRIX_KERNELS 1)
else()
  set(VKMOE_MATRIX_KERNELS 0)
  message(WARNING "Building without the matrix kernels: they need glslang 12.3 and Vulkan headers "
    "1.3.255 or newer. Found ${VKMOE_GLSLANG} and ${VKMOE_VULKAN_INCLUDE}/vulkan.")
endif()

add_library(vkmoe-vulkan INTERFACE)
target_include_directories(vkmoe-vulkan SYSTEM INTERFACE ${VKMOE_VULKAN_INCLUDE})
target_compile_definitions(vkmoe-vulkan INTERFACE VK_NO_PROTOTYPES
  VKMOE_MATRIX_KERNELS=${VKMOE_MATRIX_KERNELS})
