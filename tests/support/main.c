#include "support/suite.h"

enum { EXIT_SKIPPED = 77 };

int main(void) {
    Suite *suite = test_suite();
    if (!suite) return EXIT_SKIPPED;
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    const int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? 0 : 1;
}
