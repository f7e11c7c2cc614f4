#include "runtime/loader.h"

#include <renamed_volk.h>

PFN_vkGetInstanceProcAddr vkmoe_loader_open(void) {
    return volkInitialize() == VK_SUCCESS ? vkGetInstanceProcAddr : NULL;
}
