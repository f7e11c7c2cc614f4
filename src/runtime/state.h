/* What the runtime's two handles hold. Each file that works on a part has a header of its own. */
#pragma once

#include "gpu/functions.h"
#include <vkmoe/placement.h>

#define VKMOE_RUNTIME_FUNCTIONS(X)                                                                 \
    X(AllocateCommandBuffers)                                                                      \
    X(AllocateMemory)                                                                              \
    X(BeginCommandBuffer)                                                                          \
    X(BindBufferMemory)                                                                            \
    X(CmdCopyBuffer)                                                                               \
    X(CmdPipelineBarrier)                                                                          \
    X(CmdResetQueryPool)                                                                           \
    X(CreateBuffer)                                                                                \
    X(CreateCommandPool)                                                                           \
    X(CreateFence)                                                                                 \
    X(CreatePipelineCache)                                                                         \
    X(CreateQueryPool)                                                                             \
    X(DestroyBuffer)                                                                               \
    X(DestroyCommandPool)                                                                          \
    X(DestroyDevice)                                                                               \
    X(DestroyFence)                                                                                \
    X(DestroyPipelineCache)                                                                        \
    X(DestroyQueryPool)                                                                            \
    X(EndCommandBuffer)                                                                            \
    X(FlushMappedMemoryRanges)                                                                     \
    X(FreeMemory)                                                                                  \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetDeviceQueue)                                                                              \
    X(GetPipelineCacheData)                                                                        \
    X(GetQueryPoolResults)                                                                         \
    X(InvalidateMappedMemoryRanges)                                                                \
    X(MapMemory)                                                                                   \
    X(MergePipelineCaches)                                                                         \
    X(QueueSubmit)                                                                                 \
    X(ResetCommandPool)                                                                            \
    X(ResetFences)                                                                                 \
    X(WaitForFences)

typedef struct vkmoe_runtime_functions {
    VKMOE_RUNTIME_FUNCTIONS(VKMOE_DECLARE_FUNCTION)
} vkmoe_runtime_functions;

/* Calls a function on `device`'s handle, and returns its failure through `error`. */
#define VKMOE_DEVICE_TRY(name, ...)                                                                \
    VKMOE_TRY(vkmoe_device_status(device, device->vk.name(device->handle, __VA_ARGS__),            \
                                  "vk" #name, error))

/* VKMOE_ON_HOST is coherent. VKMOE_FOR_STAGING asks for memory on the host that the host caches,
 * even if it is not coherent, so every use of such a buffer needs vkmoe_queue_share. */
typedef enum vkmoe_memory { VKMOE_ON_DEVICE, VKMOE_ON_HOST, VKMOE_FOR_STAGING } vkmoe_memory;

/* A multiple of every nonCoherentAtomSize, which Vulkan holds to a power of two up to this. Parts
 * of a staging buffer that are in use at the same time start on multiples of it. */
#define VKMOE_ATOM_BYTES 256U

/* A buffer with memory of its own. All zero, it is none. */
typedef struct vkmoe_buffer {
    vkmoe_range range;
    VkDeviceMemory memory;
    vkmoe_memory where; /* on the device or on the host */
    uint8_t *mapped;    /* on the host only */
    bool incoherent;
} vkmoe_buffer;

/* Ranges of memory that is not coherent. A submission has a slice's arrays and two more at most. */
typedef struct vkmoe_mapped_ranges {
    uint32_t count;
    VkMappedMemoryRange ranges[8];
} vkmoe_mapped_ranges;

/* Arithmetic, and the weights that it reads. A plan's pace is its work in a second. */
typedef struct vkmoe_work {
    double flops, bytes;
} vkmoe_work;

/* What a small integrated GPU should manage, with slow kernels and at idle clocks. */
#define VKMOE_SLOWEST_PACE ((vkmoe_work){2e10, 4e9})

/* In a second. This rate is not learned, since how many picks miss is not known in advance. */
#define VKMOE_SLOWEST_BUS_BYTES 2e9

/* The forwards of a submission. */
typedef struct vkmoe_load {
    vkmoe_work *pace;   /* of the plan that learns from it; NULL where there is no forward */
    vkmoe_work work;    /* that this plan is sure to do */
    double seconds;     /* that all should take at most */
    double bus_seconds; /* on top of those, if every pick misses */
} vkmoe_load;

/* A command buffer, from when it is begun until it has been waited for. */
typedef struct vkmoe_submission {
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
    bool pending;
    uint64_t number; /* in the order of submitting, from 1 */
    vkmoe_load load;
    double submitted;                         /* a vkmoe_moment */
    vkmoe_mapped_ranges flushed, invalidated; /* before the submission, and after it */
} vkmoe_submission;

typedef struct vkmoe_heaps {
    bool has_budget, has_priority; /* the extensions */
    bool apart;                    /* host memory is another heap than the device's */
    bool shared;                   /* the device reads both as fast, so nothing is ever moved */
    VkDeviceSize host_bytes;
    VkDeviceSize held_bytes[2]; /* in buffers, by vkmoe_memory */
} vkmoe_heaps;

typedef struct vkmoe_storage {
    VkPipelineCache pipelines;
    char *folder, *pipelines_path, *tuning_path; /* each may be NULL */
    size_t saved_bytes;                          /* of the pipelines, when last read or written */
} vkmoe_storage;

struct vkmoe_device {
    vkmoe_vulkan vulkan;
    vkmoe_device_info info;
    VkDevice handle;
    vkmoe_runtime_functions vk;
    vkmoe_context *context;
    struct vkmoe_known_plan *plans;
    vkmoe_error warning; /* of the latest plan that has one, on any member */
    vkmoe_storage storage;
    vkmoe_device *first; /* of the members that this is one of */
    uint32_t member_index, member_count;
    vkmoe_device *members[VKMOE_MAX_DEVICES]; /* itself first; the others are its own */

    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize slab_bytes;    /* the most weights in one buffer, unless one part is larger */
    VkDeviceSize scratch_bytes; /* the most scratch */
    VkDeviceSize slice_bytes;   /* the most input in one slice */
    VkDeviceSize largest_buffer_bytes;
    VkDeviceSize window_bytes; /* the most for experts on their way, unless two are larger */
    vkmoe_buffer staging, tokens, scratch, window;

    vkmoe_heaps heaps;
    vkmoe_memory_params budget;
    VkDeviceSize fixed_bytes;    /* of the loaded weights that are no routed experts */
    VkDeviceSize working_bytes;  /* of the models' caches, and of what their steps work on */
    struct vkmoe_pool *pools;    /* of routed experts */
    bool has_new_room;           /* a layer has gone since the budget was divided */
    struct vkmoe_spread *spread; /* kept between runs, so that a step allocates nothing */
    vkmoe_counters counters;

    uint32_t family, timestamp_bits;
    double tick_seconds;
    double submission_seconds; /* the most that one should take */
    VkQueue queue;
    /* The most in flight: the next slice's routing, two groups of experts, and one to spare. */
    vkmoe_submission submissions[4], *open; /* `open` is the last that was begun */
    /* Whoever recorded `open`, and may submit it again. NULL once another is begun, or any buffer
     * is released. */
    const void *repeatable;
    uint64_t last_submission; /* its number */
    double waited; /* the vkmoe_moment at which a submission was last seen to have ended */
    bool lost;
};

/* A layer's part on one member. Nothing in it changes once it is loaded, so it can be copied. */
struct vkmoe_layer {
    vkmoe_device *device;
    vkmoe_description description;
    const vkmoe_plan *plan;
    vkmoe_range router, table;
    /* The router, the table and the shared expert, each if this part has its own. */
    VkDeviceSize fixed_bytes;
    vkmoe_buffer slabs[3];

    bool borrows; /* the table and all that follows are another layer's */
    struct vkmoe_expert_set *set;
    uint32_t *homes; /* each expert's member, or VKMOE_NONE for one that is absent */
    uint32_t shard_count;
    vkmoe_layer **shards; /* the parts on other members, which are routed experts alone */
};

/* As vkmoe_vulkan_status. A loss is remembered: some drivers go on after it, and return garbage. */
static inline vkmoe_status vkmoe_device_status(vkmoe_device *device, VkResult result,
                                               const char *call, vkmoe_error *error) {
    device->lost |= result == VK_ERROR_DEVICE_LOST;
    return vkmoe_vulkan_status(result, call, error);
}
