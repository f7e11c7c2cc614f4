vkmoe_add_test(gpu-views test-rig test_views.c)

# What tests/python/overhead.py compares a call from Python with.
add_executable(call-loop call_loop.c)
target_link_libraries(call-loop PRIVATE vkmoe-static)
