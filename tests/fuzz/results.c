/* A file of bench's results, through to the verdicts and all three ways of showing them. */
#include "compare/print.h"
#include "compare/report.h"
#include "fuzz.h"

#include <string.h>

#define PAGE FOLDER "/page.html"

bool fuzz_results(const char *path) {
    comparison all = {0};
    const bool accepted = comparison_add_file(&all, path) == EXIT_OK;
    if (accepted) {
        comparison_judge(&all, DEFAULT_THRESHOLD_PERCENT);
        comparison_print_text(&all);
        comparison_print_json(&all);
        EXPECT(comparison_write_html(&all, PAGE) == EXIT_OK);
        /* The seeds have this tag in every text. */
        const char *page = (const char *)disk_find(PAGE).data;
        EXPECT(!strstr(page, "<q>") && !strstr(page, "'nan") && !strstr(page, "'-nan"));
    }
    comparison_release(&all);
    return accepted;
}
