vkmoe_add_test(trust-properties test-rig test_properties.c draw.c)
set_tests_properties(trust-properties PROPERTIES ENVIRONMENT VKMOE_TEST_VARIANT=fast-matrix)

# On the system's own lavapipe, where there is one: Debian 12's is the driver that cuts loops.
vkmoe_add_test(trust-loops test-rig test_loops.c)
file(GLOB system_lavapipe /usr/share/vulkan/icd.d/lvp_icd.*json)
if(system_lavapipe)
  list(JOIN system_lavapipe ":" drivers)
  set_tests_properties(trust-loops PROPERTIES
    ENVIRONMENT "VK_DRIVER_FILES=${drivers};VK_LOADER_DRIVERS_DISABLE=")
endif()

foreach(subject shaders structure)
  add_test(NAME trust-${subject} COMMAND Python3::Interpreter -B -m unittest test_${subject}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
endforeach()
