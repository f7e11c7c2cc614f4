foreach(topic formats validate reference verify generate)
  vkmoe_add_test(model-${topic} vkmoe-model ${topic}.c layers.c)
endforeach()
