/* Stands between the library and both the C heap and the driver. It fails the call that is due, and
 * keeps a list of what is yet to be freed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum fault_kind {
    FAULT_ONCE,        /* one allocation or Vulkan call is out of memory */
    FAULT_LASTING,     /* and so is every one after it */
    FAULT_LOSS,        /* one call finds the device lost, and the driver then goes on as before */
    FAULT_NO_PIPELINE, /* one pipeline is null, with VK_SUCCESS */
    FAULT_KINDS
} fault_kind;

extern struct injector {
    bool watching; /* set while the library runs, so that the test's own calls pass */
    bool muted;    /* dispatches are left out */
    fault_kind kind;
    uint32_t due;          /* the call that fails, from 1, among those that can have this fault */
    uint32_t calls;        /* of those, so far */
    const char *failed;    /* the first that did */
    uint32_t failed_waits; /* for a fence, without a loss */
    uint32_t held;         /* allocations and Vulkan objects */
    const char *misuse;    /* the first thing that the library must not have done */
} injector;

/* Whether this call fails. `special` is a fault that it can have beside running out of memory. */
bool injector_is_due(const char *call, fault_kind special);

void injector_hold(uint64_t thing);

/* False for what is not held. */
bool injector_release(uint64_t thing);

/* Destroys what the driver's stand-in has kept from round to round. */
void driver_close(void);
