vkmoe_add_test(tuning-file vkmoe-core-static test_file.c)
vkmoe_add_test(tuning-device test-rig test_device.c)
# It passes on the matrix variants too, whose kernels take lavapipe minutes to compile.
set_tests_properties(tuning-device PROPERTIES ENVIRONMENT VKMOE_TEST_VARIANT=plain)
add_variants(tuning-device shared-16x16x16) # for tile_strips
