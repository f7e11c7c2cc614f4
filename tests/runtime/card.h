/* Makes the rig's device pass for a discrete card, with queue families, a host cache and a speed
 * that the test chooses. Time is simulated, so the machine's load changes nothing. */
#pragma once

#include "gpu/rig.h"

/* Zero leaves each part as the rig's device has it. */
extern struct card {
    bool software;                       /* it does not pass for a card */
    VkQueueFamilyProperties families[4]; /* up to the first that has no queues */
    bool incoherent;                     /* its only cached memory is not coherent */
    double flops;                        /* of the experts' products; 0: they take no time */
    double router_flops;                 /* the same for the router's */
    bool muted;                          /* forwards take their time, and compute nothing */
    uint32_t failing_flushes, failing_invalidations; /* the next so many run out of memory */
    uint32_t losing_poll; /* the poll that finds the device lost, from 1 */

    /* What it has seen. */
    uint32_t family; /* that the device was created with */
    uint32_t submissions, polls, sleeps;
    uint32_t invalidations;
    uint32_t allocations; /* on the C heap and on the device */
    uint32_t overlaps;    /* submissions that were made while the one before still ran */
    double longest_seconds, polled_seconds;
    vkmoe_device *device;
} card;

/* Opens `card.device`, with this many members. `budget` may be NULL. */
void card_open(uint32_t members, const char *budget);

/* Closes it, and zeroes `card`. */
void card_close(void);

void card_reset_counts(void);
