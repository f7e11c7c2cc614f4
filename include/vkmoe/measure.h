/* Measuring a device and the layers on it. */
#ifndef VKMOE_MEASURE_H
#define VKMOE_MEASURE_H

#include <vkmoe/runtime.h>

/* The best that a device does through Vulkan, on work with nothing else to it. */
typedef struct vkmoe_ceilings {
    double read_bytes_per_second; /* of device memory */
    double plain_flops;           /* f32 multiply-adds, counted as two operations */
    double matrix_flops;          /* f16 matrices with f32 sums; 0 without matrix kernels */
    double dispatch_seconds;      /* of an empty dispatch that waits for the one before */
} vkmoe_ceilings;

/* Takes about two seconds, and up to 1 GiB of device memory meanwhile. */
VKMOE_API vkmoe_status vkmoe_device_measure(vkmoe_device *device, vkmoe_ceilings *ceilings,
                                            vkmoe_error *error);

/* How fast the device's kernels read host memory, as they do an expert that is not resident. */
VKMOE_API vkmoe_status vkmoe_device_measure_host(vkmoe_device *device, double *bytes_per_second,
                                                 vkmoe_error *error);

/* Times a chain of layers, on one device and of one hidden size, each feeding the next. The input
 * is copied in once. Each of the `samples` entries of `seconds` is then the wall time to record,
 * submit and wait for the whole chain. The last layer's output is copied out, untimed; routing is
 * neither given nor returned. On several devices, or while experts are streamed, the tokens pass
 * through the host at every layer, and that is timed too. A description's first sample may be cut
 * into more submissions than later ones, while the device's speed is unknown. */
VKMOE_API vkmoe_status vkmoe_chain_time(vkmoe_layer *const *layers, uint32_t layer_count,
                                        const vkmoe_batch *batch, double *seconds, uint32_t samples,
                                        vkmoe_error *error);

/* The same by the device's own clock, with VKMOE_PASS_COUNT entries of `seconds` for each sample:
 * each pass's time in all layers together. Timed passes do not overlap, so they add up to more than
 * the chain takes. Fails as unsupported on a queue without timestamps, and where the tokens pass
 * through the host. */
VKMOE_API vkmoe_status vkmoe_chain_time_passes(vkmoe_layer *const *layers, uint32_t layer_count,
                                               const vkmoe_batch *batch, double *seconds,
                                               uint32_t samples, vkmoe_error *error);

#endif
