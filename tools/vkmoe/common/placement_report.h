/* The words and JSON for where experts lie, and for the traffic that follows from it. */
#pragma once

#include <vkmoe/vkmoe.h>

#include "output.h"

line fit_line(const vkmoe_fit *fit);
void put_fit(json_object *object, const vkmoe_fit *fit);

/* Whether the loaded layers span several devices, or host memory. */
bool placement_is_spread(vkmoe_device *device);

/* The counters of all members together. */
vkmoe_counters traffic_count(vkmoe_device *device);

/* Bytes and events are divided by the number of forwards. The line is empty without traffic. */
line traffic_line(const vkmoe_counters *counted, double forwards);
json_object *traffic_json(const vkmoe_counters *counted, double forwards);

/* Each member with its weights and its traffic. Prints nothing for a layer that is not spread. */
void placement_print(vkmoe_device *device);
void add_members(json_object *members, vkmoe_device *device);
