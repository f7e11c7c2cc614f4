add_executable(example-runtime runtime.c)
target_link_libraries(example-runtime PRIVATE vkmoe)

find_library(VKMOE_VULKAN_LOADER NAMES vulkan vulkan-1 HINTS ENV VULKAN_SDK PATH_SUFFIXES lib)
if(VKMOE_VULKAN_LOADER)
  add_executable(example-record record.c)
  target_include_directories(example-record SYSTEM PRIVATE ${VKMOE_VULKAN_INCLUDE})
  target_link_libraries(example-record PRIVATE vkmoe-core ${VKMOE_VULKAN_LOADER})
else()
  message(STATUS "Leaving out examples/record.c: it links to the Vulkan loader (libvulkan-dev)")
endif()

add_subdirectory(pixels)
