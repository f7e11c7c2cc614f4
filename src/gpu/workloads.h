/* Synthetic work that shows a device's ceilings. */
#pragma once

#include "gpu/context.h"

typedef enum vkmoe_workload_kind {
    VKMOE_WORK_FILL, /* writes the data that the others read */
    VKMOE_WORK_READ,
    VKMOE_WORK_PLAIN,
    VKMOE_WORK_MATRIX,
    VKMOE_WORK_EMPTY,
    VKMOE_WORK_COUNT
} vkmoe_workload_kind;

/* It comes in units: dispatches, each behind a barrier, or for arithmetic the workgroups of one. */
typedef struct vkmoe_workload {
    vkmoe_kernel kernel; /* of no shader where the device cannot do this work */
    uint32_t rounds;
    uint32_t workgroups; /* of a dispatch; 0 where they are the unit */
    double unit_work;    /* in bytes, operations or dispatches */
} vkmoe_workload;

/* The data has from 1 MiB to 1 GiB. */
vkmoe_workload vkmoe_workload_choose(const vkmoe_capabilities *device, vkmoe_workload_kind kind,
                                     VkDeviceSize data_bytes);

/* At most 65535 units. */
vkmoe_status vkmoe_workload_record(const vkmoe_context *context, VkCommandBuffer commands,
                                   const vkmoe_workload *work, VkPipeline pipeline,
                                   vkmoe_range data, uint32_t units, vkmoe_error *error);
