vkmoe_add_test(whole test-rig test_whole.c loaded.c errors.c pipelines.c placement.c sampling.c
  sequences.c shapes.c ../model/models.c ../placement/members.c)
# Also by hand, with VKMOE_TEST_VARIANT=large-16x8x16, which takes minutes to compile.
add_variants(whole large-portable)
# A variant changes kernels, and nothing that the host does.
set_property(TEST whole-large-portable APPEND PROPERTY ENVIRONMENT CK_INCLUDE_TAGS=kernels)
# Nearly all the time is lavapipe's compiling, of which LLVM's optimisation is a third.
set_property(TEST whole whole-large-portable APPEND PROPERTY ENVIRONMENT GALLIVM_PERF=nopt
  VK_KHRONOS_VALIDATION_VALIDATE_SYNC=true)
