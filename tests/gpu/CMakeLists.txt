add_library(test-rig STATIC rig.c trial.c)
target_include_directories(test-rig PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(test-rig PUBLIC vkmoe-static vkmoe-internal PkgConfig::CHECK)
if(VKMOE_MATRIX_KERNELS)
  vkmoe_embed_shaders(stand_in stand_in_shaders ${CMAKE_CURRENT_SOURCE_DIR}/stand_in
    matrix_shared:11,31 matrix_registers:11 fused:11 probe:11,31)
  target_sources(test-rig PRIVATE ${stand_in})
endif()

# add_variants(NAME VARIANT...): runs a test program again on kernel variants that rig.c names.
function(add_variants name)
  foreach(variant ${ARGN})
    set(environment VKMOE_TEST_VARIANT=${variant})
    if(variant MATCHES "^plain-([0-9]+)$")
      math(EXPR bits "32 * ${CMAKE_MATCH_1}")
      list(APPEND environment LP_NATIVE_VECTOR_WIDTH=${bits}) # lavapipe's subgroup size
    endif()
    add_test(NAME ${name}-${variant} COMMAND test-${name})
    set_tests_properties(${name}-${variant} PROPERTIES SKIP_RETURN_CODE 77
      ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# add_products("TAG..." VARIANT...): those of test_products.c's cases that the variants can change.
# Each further layer takes lavapipe seconds to compile.
function(add_products tags)
  add_variants(gpu-products ${ARGN})
  list(TRANSFORM ARGN PREPEND gpu-products-)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT "CK_INCLUDE_TAGS=${tags}")
endfunction()

vkmoe_add_test(gpu-products test-rig test_products.c)
add_variants(gpu-products plain)
add_products("products codes formats" no-float16 portable dot)
add_products("products codes" registers-16x8x16)
add_products(formats registers-small)
add_products("codes formats" intel)
# These differ only for quantised formats.
add_products("codes formats sums" fast fast-portable matrix-int8)
# Neither a matrix's shape nor a subgroup's size changes how formats are decoded.
add_products(products plain-4 plain-16 no-subgroups
  shared-16x16x16 shared-16x8x16 shared-8x16x16 shared-8x8x16 shared-stand-in
  registers-16x16x16 registers-8x16x16 registers-8x8x16)
set_tests_properties(gpu-products-registers-16x8x16 PROPERTIES COST 100) # the longest starts first
vkmoe_add_test(gpu-routing test-rig test_routing.c)
add_variants(gpu-routing plain-4 plain-16 portable)
# CI leaves these out for time: lane maps that no known GPU takes this path with, Intel's two matrix
# shapes, and variants whose code another one runs too.
set_tests_properties(gpu-products-registers-16x16x16 gpu-products-registers-8x16x16
  gpu-products-registers-8x8x16 gpu-products-shared-stand-in gpu-routing-plain-16
  gpu-products-shared-8x16x16 gpu-products-shared-8x8x16 gpu-products-no-float16
  gpu-products-fast-portable PROPERTIES LABELS rare)
vkmoe_add_test(gpu-tokens test-rig test_tokens.c)
add_variants(gpu-tokens portable)
vkmoe_add_test(gpu-core test-rig test_core.c)
vkmoe_add_test(gpu-runtime test-rig test_runtime.c)
vkmoe_add_test(gpu-choice vkmoe-core-static test_choice.c)
vkmoe_add_test(gpu-probe vkmoe-core-static test_probe.c)
vkmoe_add_test(gpu-fallback test-rig test_fallback.c)

add_test(NAME gpu-spirv COMMAND Python3::Interpreter -B -m unittest test_spirv
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(gpu-spirv PROPERTIES ENVIRONMENT
  "VKMOE_SHADERS=${PROJECT_BINARY_DIR}/src/gpu/generated/vkmoe_shaders;VKMOE_GLSLANG=${VKMOE_GLSLANG}")
