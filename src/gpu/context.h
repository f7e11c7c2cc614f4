/* The borrowed device, and the commands that all passes record with. */
#pragma once

#include "gpu/capabilities.h"
#include "gpu/functions.h"
#include "gpu/kernel.h"

#define VKMOE_PUSH_BYTES 128U /* which every device has */

enum { VKMOE_TUNED_SIZES = 5 };

typedef struct vkmoe_tuned_layer {
    uint32_t sizes[VKMOE_TUNED_SIZES]; /* hidden, width, experts, top_k and shared width */
    vkmoe_format format;               /* of the routed gates */
    uint32_t features;                 /* the vkmoe_feature bits that kernels could use */
    uint32_t knobs[VKMOE_KNOB_COUNT];
} vkmoe_tuned_layer;

/* The latest comes last. */
typedef struct vkmoe_tuned_layers {
    vkmoe_tuned_layer *layers;
    uint32_t count;
} vkmoe_tuned_layers;

struct vkmoe_context {
    VkDevice device;
    const VkAllocationCallbacks *allocator;
    VkPipelineCache pipeline_cache;
    vkmoe_core_functions vk;
    vkmoe_capabilities capabilities;
    vkmoe_tuned_layers tuned;
    vkmoe_shader_table shaders;
    VkPipelineLayout pipeline_layout;
    VkPipeline probes[VKMOE_ARITHMETICS]; /* null where there is nothing to ask */
    /* All null without debug utils. */
    PFN_vkSetDebugUtilsObjectNameEXT set_name;
    PFN_vkCmdBeginDebugUtilsLabelEXT begin_label;
    PFN_vkCmdEndDebugUtilsLabelEXT end_label;
    void (*log)(void *user, const char *message);
    void *log_user;
    vkmoe_error warning; /* a probe that could not be built, or empty */
};

/* A failure names the kernel. */
vkmoe_status vkmoe_pipeline_create(const vkmoe_context *context, const vkmoe_kernel *kernel,
                                   VkPipeline *pipeline, vkmoe_error *error);

/* Checks that a range is there, aligned and of at least `bytes`, and gives its address. A range for
 * a single word need only be aligned as one. */
vkmoe_status vkmoe_range_address(const vkmoe_context *context, const char *name, vkmoe_range range,
                                 VkDeviceSize bytes, uint64_t *address, vkmoe_error *error);

/* Where it is `used`, sets at->name to the address of the range call->name, on `plan`'s context. */
#define VKMOE_FIND(call, used, name, bytes)                                                        \
    if (used)                                                                                      \
    VKMOE_TRY(vkmoe_range_address(plan->context, #name, (call)->name, bytes, &at->name, error))

/* Between compute shaders; `indirect` where the later dispatches take their sizes from the earlier.
 */
void vkmoe_record_barrier(const vkmoe_context *context, VkCommandBuffer commands, bool indirect);

void vkmoe_record_bind(const vkmoe_context *context, VkCommandBuffer commands, VkPipeline pipeline,
                       const void *push, uint32_t push_bytes);
