#include "../options.h"

static int compare(const options *given) {
    (void)given;
    return FAIL("this build cannot compare results");
}

const command COMPARE_COMMAND = {
    "compare", "Compare the results of bench", "FILE...", "", "a.json b.json", RESULT_FILES, 0,
    compare};
