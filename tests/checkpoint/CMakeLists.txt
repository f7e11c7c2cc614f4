add_library(checkpoint-fixture OBJECT fixture.c)
target_include_directories(checkpoint-fixture PRIVATE ..)
target_compile_definitions(checkpoint-fixture PUBLIC _XOPEN_SOURCE=700)
target_link_libraries(checkpoint-fixture PRIVATE vkmoe-internal PkgConfig::CHECK)

foreach(topic config folder gguf golden layouts tokens)
  vkmoe_add_test(checkpoint-${topic} "checkpoint-fixture;vkmoe-checkpoint;vkmoe-model" ${topic}.c)
endforeach()
target_compile_definitions(test-checkpoint-golden PRIVATE CASES="${PROJECT_SOURCE_DIR}/tests/cases")
