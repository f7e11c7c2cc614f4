/* bench --whole: a model's prompt and decoding speed, as llama-bench defines pp512 and tg128. */
#pragma once

#include "common/whole_model.h"
#include "report.h"

/* bench's own options. */
enum { WHOLE_FLAG, WHOLE_PROMPT, WHOLE_DECODE, WHOLE_DEPTH, WHOLE_SEQUENCES, WHOLE_OPTION_COUNT };

extern const option_row WHOLE_OPTIONS[WHOLE_OPTION_COUNT];

typedef struct whole_tests {
    whole_model source; /* which is never loaded itself: each device loads its weights */
    number_list prompts, decodes, depths, sequences;
} whole_tests;

/* Checks that the options suit each other. With --whole, reads them and the model. Returns an exit
 * code. */
int whole_tests_read(const options *given, whole_tests *tests);

/* The `model` of a result document. */
json_object *whole_tests_model_json(const whole_tests *tests);

/* Adds a cell for each test. */
void whole_tests_measure(const whole_tests *tests, vkmoe_device *device, report *results);
