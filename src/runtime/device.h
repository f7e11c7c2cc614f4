/* The runtime's device: its memory, its queue and its plans. */
#ifndef VKMOE_RUNTIME_DEVICE_H
#define VKMOE_RUNTIME_DEVICE_H

#include "runtime/instance.h"
#include "runtime/storage.h"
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

/* Ranges of memory that is not coherent. A submission has a slice's arrays and one more at most. */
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

/* With two slots, the host fills one while the device works on the other. */
#define VKMOE_SLOTS 2U
typedef struct vkmoe_slot {
    VkCommandPool pool;
    VkCommandBuffer commands;
    VkFence fence;
    bool pending;
    vkmoe_load load;
    double submitted;                         /* a vkmoe_moment */
    vkmoe_mapped_ranges flushed, invalidated; /* before the submission, and after it */
} vkmoe_slot;

typedef struct vkmoe_heaps {
    bool has_budget, has_priority; /* the extensions */
    bool apart;                    /* host memory is another heap than the device's */
    bool shared;                   /* the device reads both as fast, so nothing is ever moved */
    VkDeviceSize host_bytes;
    VkDeviceSize held_bytes[2]; /* in buffers, by vkmoe_memory */
} vkmoe_heaps;

typedef struct vkmoe_known_plan vkmoe_known_plan;
typedef struct vkmoe_pool vkmoe_pool;

struct vkmoe_device {
    vkmoe_vulkan vulkan;
    vkmoe_device_info info;
    VkDevice handle;
    vkmoe_runtime_functions vk;
    vkmoe_context *context;
    vkmoe_known_plan *plans;
    vkmoe_error warning; /* of the latest plan that has one, on any member */
    vkmoe_storage storage;
    vkmoe_device *first; /* of the members that this is one of */
    uint32_t member_count;
    vkmoe_device *members[VKMOE_MAX_DEVICES]; /* itself first; the others are its own */

    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize slab_bytes;    /* the most weights in one buffer, unless one part is larger */
    VkDeviceSize scratch_bytes; /* the most scratch */
    VkDeviceSize largest_buffer_bytes;
    VkDeviceSize window_bytes; /* the most for experts on their way, unless two are larger */
    vkmoe_buffer staging, tokens, scratch, window;

    vkmoe_heaps heaps;
    vkmoe_memory_params budget;
    VkDeviceSize fixed_bytes; /* of the routers, tables and shared experts that are loaded */
    vkmoe_pool *pools;        /* of routed experts */
    bool unsettled;           /* a layer has gone since the budget was divided */
    vkmoe_counters counters;

    uint32_t family, timestamp_bits;
    double tick_seconds;
    double submission_seconds; /* the most that one should take */
    VkQueue queue;
    vkmoe_slot slots[VKMOE_SLOTS];
    uint32_t open_slot; /* the last that was begun */
    double waited;      /* the vkmoe_moment at which a submission was last seen to have ended */
    bool lost;
};

/* Opens the device that `vulkan` and `info` name, on an instance that stays the caller's. `extras`
 * may be NULL, or hold up to 14 further extensions and a chain of features. The probe is not run.
 */
vkmoe_status vkmoe_device_attach(const vkmoe_vulkan *vulkan, const vkmoe_device_info *info,
                                 const VkDeviceCreateInfo *extras,
                                 const vkmoe_device_params *params, vkmoe_device **device,
                                 vkmoe_error *error);
void vkmoe_device_detach(vkmoe_device *device);
vkmoe_status vkmoe_device_probe(vkmoe_device *device, vkmoe_error *error);

/* Makes an attached device the next member of another, which then detaches it. */
void vkmoe_device_join(vkmoe_device *device, vkmoe_device *member);

/* Passes a status on. A failure's message names the member, if it is one of several. */
vkmoe_status vkmoe_member_blame(const vkmoe_device *member, vkmoe_status status,
                                vkmoe_error *error);

/* As vkmoe_vulkan_status. A loss is remembered: some drivers go on after it, and return garbage. */
vkmoe_status vkmoe_device_status(vkmoe_device *device, VkResult result, const char *call,
                                 vkmoe_error *error);

/* Fails if this device, or any that was opened with it, is lost. */
vkmoe_status vkmoe_device_check(vkmoe_device *device, vkmoe_error *error);

/* Fills in `memory`, `heaps` and `window_bytes`, before the device is created. */
vkmoe_status vkmoe_heaps_read(vkmoe_device *device, vkmoe_error *error);

/* For resident weights: the host's heap where the device shares it and its own is full. */
vkmoe_memory vkmoe_heap_for_weights(const vkmoe_device *device, VkDeviceSize bytes);

void vkmoe_pools_destroy(vkmoe_device *device);

/* The plan for a description, made on first use and kept until the device closes. */
vkmoe_status vkmoe_device_plan(vkmoe_device *device, const vkmoe_description *description,
                               const vkmoe_plan **plan, vkmoe_error *error);

/* Of one of the device's plans. Each has its own, since kernels differ tenfold in speed. */
vkmoe_work *vkmoe_device_pace(vkmoe_device *device, const vkmoe_plan *plan);

void vkmoe_plans_destroy(vkmoe_device *device);

/* The type among `allowed` that suits best, or VK_MAX_MEMORY_TYPES. */
uint32_t vkmoe_memory_type(const VkPhysicalDeviceMemoryProperties *memory, uint32_t allowed,
                           vkmoe_memory where);

/* Makes the buffer at least this large; if it must grow, its contents are lost. */
vkmoe_status vkmoe_buffer_reserve(vkmoe_device *device, vkmoe_buffer *buffer, VkDeviceSize bytes,
                                  vkmoe_memory where, vkmoe_error *error);
void vkmoe_buffer_release(vkmoe_device *device, vkmoe_buffer *buffer);

static inline vkmoe_range vkmoe_buffer_part(const vkmoe_buffer *buffer, VkDeviceSize offset,
                                            VkDeviceSize bytes) {
    return (vkmoe_range){buffer->range.buffer, offset, bytes};
}

void vkmoe_queue_destroy(vkmoe_device *device);

/* Waits for the slot's last work, and starts recording. What is submitted from it then happens
 * before all later work, and before the host's reads once it is waited for. */
vkmoe_status vkmoe_queue_begin(vkmoe_device *device, uint32_t slot, VkCommandBuffer *commands,
                               vkmoe_error *error);
vkmoe_status vkmoe_queue_submit(vkmoe_device *device, uint32_t slot, vkmoe_error *error);

/* How long the forwards in the commands being recorded should take at most. */
static inline double vkmoe_queue_seconds(const vkmoe_device *device) {
    const vkmoe_load *load = &device->slots[device->open_slot].load;
    return load->seconds + load->bus_seconds;
}

/* Says that the commands being recorded use a part of a staging buffer. They see what the host has
 * written there when they are submitted. If `returns`, the host sees what they write once they are
 * waited for. */
void vkmoe_queue_share(vkmoe_device *device, const vkmoe_buffer *buffer, VkDeviceSize offset,
                       VkDeviceSize bytes, bool returns);

/* If this fails, the device is lost, so what the slot used can be released either way. */
vkmoe_status vkmoe_queue_wait_for(vkmoe_device *device, uint32_t slot, vkmoe_error *error);

/* Passes a status on. After a failure, it first waits for all that any member was given. */
vkmoe_status vkmoe_queue_drain(vkmoe_device *device, vkmoe_status status);

/* Waits for every slot. */
vkmoe_status vkmoe_queue_wait(vkmoe_device *device, vkmoe_error *error);

/* Submits slot 0, and waits. */
vkmoe_status vkmoe_queue_finish(vkmoe_device *device, vkmoe_error *error);

/* Orders compute shaders and transfers in stages `before` ahead of those in stages `after`. */
void vkmoe_queue_barrier(const vkmoe_device *device, VkCommandBuffer commands,
                         VkPipelineStageFlags before, VkPipelineStageFlags after);

#endif
