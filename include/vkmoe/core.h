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
    /* The instance has VK_EXT_debug_utils enabled: name the pipelines and label the passes. */
    bool debug_utils;
    /* Told which kernels each plan gets, and why not faster ones, such as one that the driver
     * could not build, on the thread that makes the plan. May be NULL. Failures go to vkmoe_error
     * instead. */
    void (*log)(void *user, const char *message);
    void *log_user;
    const vkmoe_extension *next;
} vkmoe_context_params;

VKMOE_API vkmoe_status vkmoe_context_create(const vkmoe_context_params *params,
                                            vkmoe_context **context, vkmoe_error *error);

/* Accepts NULL. Destroy its plans first. */
VKMOE_API void vkmoe_context_destroy(vkmoe_context *context);

VKMOE_API vkmoe_kernel_report vkmoe_context_get_kernels(const vkmoe_context *context);

#define VKMOE_PROBE_BYTES 8192U

/* Optional, before plans are made: asks the matrix units how they lay out an operand, and checks
 * known products on them and on dot products of f16 pairs. Plans made without it use slower
 * kernels. A compute shader writes `answer`, of VKMOE_PROBE_BYTES; hand those bytes to
 * vkmoe_probe_accept once it has run. */
VKMOE_API vkmoe_status vkmoe_probe_record(const vkmoe_context *context, VkCommandBuffer commands,
                                          vkmoe_range answer, vkmoe_error *error);

/* Turns on the kernels that the answer suits, and off those whose product it shows to be wrong.
 * No other call may use the context meanwhile. */
VKMOE_API void vkmoe_probe_accept(vkmoe_context *context, const void *answer);

/* Optional, before plans are made: takes the contents of a file that `vkmoe tune` wrote. One that
 * is damaged or for another device or driver fails as a file, and a newer one as unsupported; the
 * context is then untuned, and as usable as before. No other call may use it meanwhile. */
VKMOE_API vkmoe_status vkmoe_tuning_accept(vkmoe_context *context, const void *text, size_t bytes,
                                           vkmoe_error *error);

/* How a plan's tokens lie in the host's buffers. */
typedef struct vkmoe_plan_params {
    /* Of input and output: F32 or F16. An F16 output is rounded, and overflows past 65504. */
    vkmoe_format token_format;
    /* From one token to the next: a multiple of 4, and fastest at one of 16. What lies between two
     * tokens is left as it is. 0: the least such stride. */
    uint32_t input_stride_bytes, output_stride_bytes;
    const vkmoe_extension *next;
} vkmoe_plan_params;

/* Builds every pipeline that the description can need. It is slow, and safe on any thread. `params`
 * may be NULL. */
VKMOE_API vkmoe_status vkmoe_plan_create(const vkmoe_context *context,
                                         const vkmoe_description *description,
                                         const vkmoe_plan_params *params, vkmoe_plan **plan,
                                         vkmoe_error *error);

/* Accepts NULL. The work recorded with the plan must have finished. */
VKMOE_API void vkmoe_plan_destroy(vkmoe_plan *plan);

/* The kernel path that this many tokens take, named as in vkmoe_kernel_report. */
VKMOE_API const char *vkmoe_plan_get_path(const vkmoe_plan *plan, uint32_t tokens);

/* The scratch with which up to `tokens` run at full speed. With less, down to that of one token,
 * a forward works in chunks. */
VKMOE_API VkDeviceSize vkmoe_plan_get_scratch_bytes(const vkmoe_plan *plan, uint32_t tokens);

/* Into how many chunks a forward of `tokens` is cut, with at least the scratch of one token. */
VKMOE_API uint32_t vkmoe_plan_get_chunks(const vkmoe_plan *plan, uint32_t tokens,
                                         VkDeviceSize scratch_bytes);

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
    const vkmoe_extension *next;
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
    /* The forward takes tokens first_token to first_token + tokens - 1 of every array, and touches
     * no others. */
    uint32_t tokens, first_token;
    uint32_t flags;             /* vkmoe_forward_flags */
    vkmoe_range router;         /* not used with given routing */
    vkmoe_range table;          /* not used when routing only */
    vkmoe_range scratch;        /* holds nothing between forwards */
    vkmoe_range input;          /* rows of `hidden` values, as the plan's params say */
    vkmoe_range token_ids;      /* i32 a token. Hash routing only */
    vkmoe_range output;         /* the input itself, or rows that do not overlap its rows */
    vkmoe_range expert_ids;     /* top_k i32 a token. May be none unless a flag needs it */
    vkmoe_range expert_weights; /* f32, likewise */
    /* May be none. A u32, aligned to 4 bytes only and read when the work runs: tokens from that
     * index on are left out too. Kernels are still chosen for `tokens`. */
    vkmoe_range token_count;

    /* Record only pass_count passes from first_pass on; a count of 0 means all the rest. The parts
     * of such a forward must run in order with all else the same, the contents of the ranges and of
     * the scratch included. It must be one chunk. */
    vkmoe_pass first_pass;
    uint32_t pass_count;

    /* May be null. Timestamps go to queries that the host has reset, from first_query on: one at
     * the start, then for each chunk one after each recorded pass. query_count must cover them.
     * Passes that are timed do not overlap, which costs some microseconds. */
    VkQueryPool query_pool;
    uint32_t first_query, query_count;
    const vkmoe_extension *next;
} vkmoe_forward;

/* Chain it to a forward that routes, to get every expert's score, without the selection bias. */
typedef struct vkmoe_forward_scores {
    vkmoe_extension head; /* VKMOE_EXTENSION_SCORES */
    vkmoe_range scores;   /* `experts` f32 a token */
} vkmoe_forward_scores;

/* Records the layer. The first and the last access to every range, and to the experts, is by a
 * compute shader: a read of what the forward takes, a read or write of what it gives and of the
 * scratch. The barriers before and after are the host's, also between forwards on one scratch and
 * between the parts of one forward. */
VKMOE_API vkmoe_status vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                            const vkmoe_forward *forward, vkmoe_error *error);

#endif
