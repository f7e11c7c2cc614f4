/* vkmoe on a host's own Vulkan device. The core records into the host's command buffers and works
 * in the host's buffers; it never submits, waits or allocates device memory.
 *
 * Every vkmoe_*_record call records outside a render pass, needs only a compute queue, and leaves
 * the bound compute pipeline and the push constants changed. After a failure it has recorded
 * nothing. Recording changes no context or plan, so threads may share them. */
#ifndef VKMOE_CORE_H
#define VKMOE_CORE_H

#include <vkmoe/kernels.h>
#include <vulkan/vulkan_core.h>

/* A borrowed device, and what is known of it. */
typedef struct vkmoe_context vkmoe_context;

/* The pipelines for one description. It serves every layer of that description. */
typedef struct vkmoe_plan vkmoe_plan;

/* Storage for what vkmoe_device_info_extend adds. */
typedef struct vkmoe_additions vkmoe_additions;

/* The usage that every buffer handed to the core needs. Its memory needs the device address flag.
 */
#define VKMOE_BUFFER_USAGE                                                                         \
    (VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |              \
     VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |                      \
     VK_BUFFER_USAGE_TRANSFER_DST_BIT)

/* Part of a buffer, at an address that is a multiple of 16; weights are fastest at one of 128.
 * A null buffer means "none". */
typedef struct vkmoe_range {
    VkBuffer buffer;
    VkDeviceSize offset, bytes;
} vkmoe_range;

typedef struct vkmoe_vulkan {
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    VkInstance instance;
    uint32_t api_version; /* that the instance was created with: 1.2 or later */
    VkPhysicalDevice physical_device;
    const VkAllocationCallbacks *allocator; /* may be NULL; must outlive what is made with it */
} vkmoe_vulkan;

/* Before vkCreateDevice: turns on the features and extensions that vkmoe can use and the device
 * has. Only bufferDeviceAddress is required. Feature structs that are in the chain already are
 * written to, and the others are added. Keep `additions` for as long as `info` is used. */
VKMOE_API vkmoe_status vkmoe_device_info_extend(const vkmoe_vulkan *vulkan,
                                                VkDeviceCreateInfo *info,
                                                vkmoe_additions **additions, vkmoe_error *error);

/* Accepts NULL. */
VKMOE_API void vkmoe_additions_destroy(vkmoe_additions *additions);

typedef struct vkmoe_context_params {
    vkmoe_vulkan vulkan;
    VkDevice device;
    const VkDeviceCreateInfo *device_info; /* as the device was created; read in this call only */
    VkPipelineCache pipeline_cache;        /* may be null */
    uint32_t disabled;                     /* vkmoe_feature bits to hide from kernel choice */
} vkmoe_context_params;

VKMOE_API vkmoe_status vkmoe_context_create(const vkmoe_context_params *params,
                                            vkmoe_context **context, vkmoe_error *error);

/* Accepts NULL. Destroy its plans first. */
VKMOE_API void vkmoe_context_destroy(vkmoe_context *context);

VKMOE_API vkmoe_kernel_report vkmoe_context_get_kernels(const vkmoe_context *context);

#define VKMOE_PROBE_BYTES 8192U

/* Optional, before plans are made: asks the matrix units how they lay out an operand, and checks a
 * known product. Plans made without it use the slower shared-memory kernel. A compute shader writes
 * `answer`, of VKMOE_PROBE_BYTES; hand those bytes to vkmoe_probe_accept once it has run. */
VKMOE_API vkmoe_status vkmoe_probe_record(const vkmoe_context *context, VkCommandBuffer commands,
                                          vkmoe_range answer, vkmoe_error *error);

/* Turns the register kernel on where the answer suits, or all matrix kernels off where it is wrong.
 * No other call may use the context meanwhile. */
VKMOE_API void vkmoe_probe_accept(vkmoe_context *context, const void *answer);

/* Builds every pipeline that the description can need. It is slow, and safe on any thread. */
VKMOE_API vkmoe_status vkmoe_plan_create(const vkmoe_context *context,
                                         const vkmoe_description *description, vkmoe_plan **plan,
                                         vkmoe_error *error);

/* Accepts NULL. The work recorded with the plan must have finished. */
VKMOE_API void vkmoe_plan_destroy(vkmoe_plan *plan);

/* The kernel path that this many tokens take, named as in vkmoe_kernel_report. */
VKMOE_API const char *vkmoe_plan_get_path(const vkmoe_plan *plan, uint32_t tokens);

/* The scratch with which up to `tokens` run at full speed. With less, down to that of one token,
 * a forward works in chunks. */
VKMOE_API VkDeviceSize vkmoe_plan_get_scratch_bytes(const vkmoe_plan *plan, uint32_t tokens);

/* Parts of a layer other than the routed experts, which go by their index. */
#define VKMOE_PART_ROUTER 0xffffffffU
#define VKMOE_PART_SHARED 0xfffffffeU

/* Staging of this size serves any layer. */
#define VKMOE_STAGING_BYTES (8U << 20)

typedef struct vkmoe_staging {
    vkmoe_range range;       /* host-visible; flush it before submitting unless it is coherent */
    void *mapped;            /* the range's first byte */
    VkDeviceSize used_bytes; /* set it to 0 once the recorded work has finished */
} vkmoe_staging;

/* The upload of one part. Set the first three fields and zero the rest. */
typedef struct vkmoe_upload {
    const vkmoe_weights *weights; /* of the plan's description; only the part is read */
    uint32_t part;
    vkmoe_range destination; /* of the part's size in vkmoe_sizes */
    bool done;
    uint32_t next_item, next_row;
} vkmoe_upload;

/* Copies as much of the part as fits into the unused staging, and records its repacking. Call it
 * again with fresh staging until `done`. Transfers and compute shaders read the staging and write
 * the destination; calls need no barriers between them. */
VKMOE_API vkmoe_status vkmoe_upload_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                           vkmoe_upload *upload, vkmoe_staging *staging,
                                           vkmoe_error *error);

/* Records a transfer write of `table`, which tells the kernels where each expert is. `experts` has
 * one range for each routed expert. One that is none, or a `shared` that is none, adds nothing. */
VKMOE_API vkmoe_status vkmoe_table_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                          const vkmoe_range *experts, vkmoe_range shared,
                                          vkmoe_range table, vkmoe_error *error);

/* As vkmoe_batch, on the device. A token whose id is outside the hash table gets expert ids of -1.
 */
typedef struct vkmoe_forward {
    uint32_t tokens;
    uint32_t flags;             /* vkmoe_forward_flags */
    vkmoe_range router;         /* not used with given routing */
    vkmoe_range table;          /* not used when routing only */
    vkmoe_range scratch;        /* holds nothing between forwards */
    vkmoe_range input;          /* f32 [tokens, hidden] */
    vkmoe_range token_ids;      /* i32 [tokens]. Hash routing only */
    vkmoe_range output;         /* f32 [tokens, hidden]. The input itself, or apart from it */
    vkmoe_range expert_ids;     /* i32 [tokens, top_k]. May be none unless a flag needs it */
    vkmoe_range expert_weights; /* f32, likewise */
} vkmoe_forward;

/* Records the layer. The first and the last access to every range, and to the experts, is by a
 * compute shader: a read of what the forward takes, a read or write of what it gives and of the
 * scratch. The barriers before and after are the host's, also between forwards on one scratch. */
VKMOE_API vkmoe_status vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                            const vkmoe_forward *forward, vkmoe_error *error);

#endif
