/* What the tests of size share: generated layers, and the process's use of time and memory. */
#pragma once

#include "faults/settings.h"
#include "gpu/rig.h"

/* Of all threads, the driver's included. Other load on the machine hardly changes it. */
double processor_seconds(void);

/* Pages in memory now, whoever allocated them. */
double resident_bytes(void);

double address_bytes(void);

/* What the library has taken from the C heap and not freed. */
double own_heap_bytes(void);

/* That, and its buffers on the device and on the host. */
double own_bytes(void);

/* Opens `device` as a user would, with no validation layer. `budget` may be NULL. */
void scale_open(const char *devices, const char *budget);
void scale_close(void);

/* Loads if need be, and runs the first `tokens` into results that start as NaN. */
void scale_run(trial *t, uint32_t tokens);

void add_size_tests(TCase *tests);
void add_growth_tests(TCase *tests);
void add_limit_tests(TCase *tests);
