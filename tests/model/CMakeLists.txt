foreach(topic formats validate reference verify bound generate)
  vkmoe_add_test(model-${topic} vkmoe-model ${topic}.c layers.c)
endforeach()
