/* The push constants of the sample's shaders, compiled as C and as GLSL. */
#ifndef PIXELS_PUSH_H
#define PIXELS_PUSH_H

#ifdef VULKAN
#define PUSH_ADDRESS uvec2
#else
#include <stdint.h>
#define PUSH_ADDRESS uint64_t
#endif

#define PUSH_GROUP_PIXELS 16 /* of one row, in a workgroup of tokens.comp */

/* The window is two panes of this width: the layer's output, then the map. */
struct pane {
    PUSH_ADDRESS tokens; /* the layer's input, and then its output */
    PUSH_ADDRESS expert_ids, expert_weights;
    int width, height;
    float seconds;
};

#endif
