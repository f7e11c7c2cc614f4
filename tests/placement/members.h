/* The rig's device with further members and a budget. Members stay open from test to test, so that
 * each compiles a description once. */
#pragma once

#include "gpu/rig.h"

enum { MOST_MEMBERS = 8, HIDDEN = 32 };

/* Narrow layers with the routing of these models, and experts of two sizes. */
extern const vkmoe_description V2, V3;

/* Members differ in their kernel paths. `budget` is as for vkmoe_memory_parse, or NULL. No layer
 * may be loaded. */
void members_use(uint32_t count, const char *budget);

/* Makes the first member look like a card, with the default budget. */
void members_pretend_card(uint64_t device_bytes, uint64_t host_bytes);

/* Tests after which the device is single again, and must hold no weights. */
TCase *members_case(Suite *suite, const char *name);

/* The counters of all members together. */
vkmoe_counters members_total(void);

/* How many of a member's submissions have not been waited for. */
uint32_t members_pending(uint32_t member);

/* Runs the trial, with results that start as NaN, and requires the reference's. */
double members_check(trial *t, uint32_t tokens);

void add_memory_tests(TCase *tests);
void add_adapting_tests(TCase *tests);
void add_sharding_tests(TCase *tests);
void add_failure_tests(TCase *tests);
