/* Finds by experiment whether a forward's barriers order what its dispatches read and write.
 * Synchronization validation cannot: it does not follow device addresses. */
#pragma once

#include "host/fixture.h"
#include "host/spy.h"

typedef enum hazard {
    HAZARD_NONE,
    HAZARD_NOT_COMPUTE,      /* an access that is no dispatch */
    HAZARD_WEAK_BARRIER,     /* it does not take shader writes to shader reads and writes */
    HAZARD_WRITES_OVERLAP,   /* two dispatches with no barrier between write the same byte */
    HAZARD_ORDER_MATTERS,    /* or one of them reads what the other writes */
    HAZARD_ARGUMENTS_UNSEEN, /* no barrier has shown an indirect dispatch its arguments */
} hazard;

/* Runs a tape of the frame's forward in several ways, and returns the first hazard. Where there is
 * none, the frame holds the results of a run on spoiled scratch in which the dispatches between any
 * two barriers went in reverse.
 *
 * `before` holds the bytes of f->all to start from: the frame's tokens, beside scratch that the
 * same forward left from other tokens. Such scratch differs from what will be written, yet a
 * dispatch that runs too early finds valid indices in it; with wild ones it would crash a software
 * device. The device must give the same bytes each time, atomics included. */
hazard hazard_find(const frame *f, const tape *recorded, const uint8_t *before);
