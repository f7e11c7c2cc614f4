/* The plans that a device has made, one for each description and chain of options. */
#pragma once

#include "runtime/state.h"

/* The plan for a description, made on first use and kept until the device closes. */
vkmoe_status vkmoe_device_plan(vkmoe_device *device, const vkmoe_description *description,
                               const vkmoe_plan **plan, vkmoe_error *error);

/* A copy of the layer, with the description and the plan that a valid batch's chain asks for. It
 * shares all else, and is not destroyed. Every run starts here, so it fails on a lost device. */
vkmoe_status vkmoe_layer_vary(const vkmoe_layer *layer, const vkmoe_extension *next,
                              vkmoe_layer *varied, vkmoe_error *error);

/* Of one of the device's plans. Each has its own, since kernels differ tenfold in speed. */
vkmoe_work *vkmoe_device_pace(vkmoe_device *device, const vkmoe_plan *plan);

void vkmoe_plans_destroy(vkmoe_device *device);
