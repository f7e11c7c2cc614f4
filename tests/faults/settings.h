/* Settings that these tests share. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>

/* The switch for what is too slow or too large for every change. */
static inline bool is_thorough(void) { return getenv("VKMOE_TEST_THOROUGH") != NULL; }

/* Waking its threads for each small dispatch would take most of lavapipe's time, and hide ours. */
static inline void use_one_thread(void) { setenv("LP_NUM_THREADS", "0", 0); }
