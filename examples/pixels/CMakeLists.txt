find_package(glfw3 3.3 QUIET)
find_package(PNG 1.6 QUIET)
if(NOT glfw3_FOUND OR NOT PNG_FOUND)
  message(STATUS "Leaving out examples/pixels: it needs GLFW and libpng (libglfw3-dev, libpng-dev)")
  return()
endif()

foreach(shader tokens.comp draw.vert draw.frag)
  add_custom_command(OUTPUT ${shader}.inc
    COMMAND ${VKMOE_GLSLANG} --quiet --target-env vulkan1.2 -x ${CMAKE_CURRENT_SOURCE_DIR}/${shader}
      -o ${shader}.inc
    DEPENDS ${shader} push.h scene.h VERBATIM)
  list(APPEND spirv ${CMAKE_CURRENT_BINARY_DIR}/${shader}.inc)
endforeach()

# The scene, apart from Vulkan, so that a test can paint it on the CPU.
add_library(pixels-scene STATIC weights.c)
target_include_directories(pixels-scene PUBLIC .)
target_link_libraries(pixels-scene PUBLIC vkmoe-core ${math_library})

add_executable(pixels ${spirv} ${VKMOE_VOLK_DIR}/volk.c arena.c commands.c gpu.c heap.c instance.c
  layer.c main.c options.c pipelines.c renderer.c screenshot.c swapchain.c)
target_include_directories(pixels SYSTEM PRIVATE ${VKMOE_VULKAN_INCLUDE} ${VKMOE_VOLK_DIR}
  ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(pixels PRIVATE VK_NO_PROTOTYPES GLFW_INCLUDE_NONE)
target_link_libraries(pixels PRIVATE pixels-scene glfw PNG::PNG ${CMAKE_DL_LIBS})
