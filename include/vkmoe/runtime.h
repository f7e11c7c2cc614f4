/* The easy way in: open a device, load a layer, run it on host arrays. Built on <vkmoe/core.h>. */
#ifndef VKMOE_RUNTIME_H
#define VKMOE_RUNTIME_H

#include <vkmoe/kernels.h>

/* A device with its queue and working memory. Use it, and its layers, on one thread at a time. */
typedef struct vkmoe_device vkmoe_device;

/* A layer whose weights are on a device. */
typedef struct vkmoe_layer vkmoe_layer;

#define VKMOE_MAX_DEVICES 64U

typedef enum vkmoe_device_kind {
    VKMOE_DEVICE_SOFTWARE = 0,
    VKMOE_DEVICE_OTHER,
    VKMOE_DEVICE_INTEGRATED,
    VKMOE_DEVICE_DISCRETE,
} vkmoe_device_kind;

typedef struct vkmoe_device_info {
    uint32_t index;
    char name[256];
    char driver[520]; /* name and version */
    vkmoe_device_kind kind;
    uint64_t memory_bytes; /* of the largest device-local heap */
} vkmoe_device_info;

/* Lists every Vulkan device, usable or not, into an array of VKMOE_MAX_DEVICES. */
VKMOE_API vkmoe_status vkmoe_devices_list(vkmoe_device_info *devices, uint32_t *count,
                                          vkmoe_error *error);

typedef struct vkmoe_device_params {
    /* An index, or part of a name in either case. NULL: the best real GPU. A list, as in "0,1,2",
     * opens several devices as one: see <vkmoe/placement.h>. */
    const char *device;
    uint32_t disabled; /* vkmoe_feature bits to hide from kernel choice */
    bool unprobed;     /* leave out the probe, and the kernels that need its answer */
    const vkmoe_extension *next;
} vkmoe_device_params;

/* `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_device_open(const vkmoe_device_params *params, vkmoe_device **device,
                                         vkmoe_error *error);

/* Accepts NULL. Destroy the device's layers first. */
VKMOE_API void vkmoe_device_close(vkmoe_device *device);

VKMOE_API const vkmoe_device_info *vkmoe_device_get_info(const vkmoe_device *device);

/* Names the latest kernel that the driver could not build, and which slower ones replace. NULL if
 * there is none. The text lasts as long as the device. */
VKMOE_API const char *vkmoe_device_get_warning(const vkmoe_device *device);

typedef struct vkmoe_layer_params {
    /* Called now and then while loading, with bytes of weights. May be NULL. */
    void (*progress)(void *user, uint64_t done_bytes, uint64_t total_bytes);
    void *user;
    /* Load the router alone, and run the experts of this layer, which must have the same
     * description and outlive the new one. May be NULL. */
    const vkmoe_layer *experts_of;
    const vkmoe_extension *next;
} vkmoe_layer_params;

/* Copies the weights to the device, or to host memory those routed experts that it has no room for;
 * the views are not used afterwards. Layers of one description share their pipelines. `params` may
 * be NULL. */
VKMOE_API vkmoe_status vkmoe_layer_load(vkmoe_device *device, const vkmoe_weights *weights,
                                        const vkmoe_layer_params *params, vkmoe_layer **layer,
                                        vkmoe_error *error);

/* Accepts NULL. */
VKMOE_API void vkmoe_layer_destroy(vkmoe_layer *layer);

/* The kernel path that a batch of this size takes, named as in vkmoe_kernel_report. */
VKMOE_API const char *vkmoe_layer_get_path(const vkmoe_layer *layer, uint32_t tokens);

/* Runs a batch of any size, in bounded memory, and waits for it. */
VKMOE_API vkmoe_status vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch,
                                       vkmoe_error *error);

/* The same on tokens of any plain format, which are converted as they are copied. `input`, a
 * [tokens, hidden] view of F32, F16 or BF16, and `output`, a packed array of that shape, take the
 * place of the batch's own, which must be NULL. Outputs are rounded to nearest even, and to
 * infinity past the format's range. `output` needs no alignment, and may be the input's data if
 * that is packed and of the same format. */
VKMOE_API vkmoe_status vkmoe_layer_run_view(vkmoe_layer *layer, const vkmoe_batch *batch,
                                            const vkmoe_matrix *input, void *output,
                                            vkmoe_format output_format, vkmoe_error *error);

/* Unstable from here on: only the program needs these, and any release may change them. */

VKMOE_API vkmoe_kernel_report vkmoe_device_get_kernels(const vkmoe_device *device);

/* As vkmoe_layer_get_path, under the batch's switches and tuning. Reads no array. */
VKMOE_API vkmoe_status vkmoe_layer_find_path(const vkmoe_layer *layer, const vkmoe_batch *batch,
                                             const char **path, vkmoe_error *error);

/* Why the fast precision changes nothing for that many tokens of a valid description, as a static
 * phrase, or NULL if it does. 0 tokens asks about all batches, and a NULL description all layers.
 */
VKMOE_API const char *vkmoe_device_why_not_fast(const vkmoe_device *device,
                                                const vkmoe_description *description,
                                                uint32_t tokens);

#endif
