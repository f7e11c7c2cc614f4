vkmoe_add_test(gpu-views test-rig test_views.c)

# What tests/python/overhead.py compares a call from Python with.
add_executable(call-loop call_loop.c)
target_link_libraries(call-loop PRIVATE vkmoe-static)

# The simulated card uses the linker's --wrap.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  vkmoe_add_test(runtime-cards test-rig card.c test_cards.c)
  foreach(call malloc calloc realloc clock_gettime vkmoe_forward_record)
    target_link_options(test-runtime-cards PRIVATE LINKER:--wrap=${call})
  endforeach()
  set_tests_properties(runtime-cards PROPERTIES
    ENVIRONMENT VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true)
endif()
