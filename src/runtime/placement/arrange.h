/* Divides a device's budget among its layers, whenever one comes or goes. */
#pragma once

#include "runtime/placement/budget.h"

/* Of all that is loaded on a member. */
vkmoe_demand vkmoe_demand_of(const vkmoe_device *member);

/* Refuses, with the sizes, if the layers of any member do not fit it and the host. */
vkmoe_status vkmoe_experts_check(vkmoe_device *device, vkmoe_error *error);

/* Divides one member's budget anew, gives every expert a slot, and waits. */
vkmoe_status vkmoe_experts_arrange(vkmoe_device *member, vkmoe_error *error);

/* Before a run: fails if a member is lost, and uses the room that destroyed layers have left. */
vkmoe_status vkmoe_experts_prepare(vkmoe_device *device, vkmoe_error *error);
