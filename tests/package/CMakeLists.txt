find_library(VKMOE_VULKAN_LOADER NAMES vulkan vulkan-1 HINTS ENV VULKAN_SDK PATH_SUFFIXES lib)

# What the tests need to know of this build, so that their hosts use the same tools.
set(environment "")
foreach(name PROJECT_BINARY_DIR PROJECT_VERSION CMAKE_COMMAND CMAKE_CPACK_COMMAND CMAKE_C_COMPILER
    VKMOE_GLSLANG VKMOE_VOLK_DIR VKMOE_VULKAN_INCLUDE VKMOE_VULKAN_LOADER)
  list(APPEND environment "${name}=${${name}}")
endforeach()
list(APPEND environment JSON_C_DIR=${json-c_DIR} BUILD_TYPE=$<CONFIG>
  VKMOE_MATRIX_KERNELS=$<BOOL:${VKMOE_MATRIX_KERNELS}>)

foreach(topic installed fetched toolchain interface archives mpi)
  add_test(NAME package-${topic} COMMAND Python3::Interpreter -B -m unittest -v test_${topic}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # unittest's status is 0 after a skip too.
  set_tests_properties(package-${topic} PROPERTIES ENVIRONMENT "${environment}"
    SKIP_REGULAR_EXPRESSION "OK \\(skipped=")
endforeach()
# Each install writes its list of files into the build folder.
set_tests_properties(package-installed package-interface package-archives package-mpi PROPERTIES
  RESOURCE_LOCK install)

# Only gives the linter a compile command.
add_library(package-host OBJECT EXCLUDE_FROM_ALL host/host.c)
target_include_directories(package-host SYSTEM PRIVATE ${VKMOE_VULKAN_INCLUDE})
target_link_libraries(package-host PRIVATE vkmoe)
