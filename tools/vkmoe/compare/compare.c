/* vkmoe compare */
#include "common/options.h"
#include "describe_runs.h"
#include "print.h"
#include "report.h"

/* With nothing in common there is nothing that could be slower, which must not pass for success. */
static int check_regressions(const comparison *all) {
    int code = EXIT_OK;
    for (size_t run = 1; run < all->run_count; run++) {
        const run_summary *summary = &all->summaries[run];
        if (summary->verdicts[VERDICT_SLOWER] || summary->failed)
            code = FAIL("%c regressed: %u slower, %u failed", run_letter(run),
                        summary->verdicts[VERDICT_SLOWER], summary->failed);
        else if (!summary->compared) code = FAIL("%s", run_outcome(all, run).text);
    }
    return code;
}

static int compare_files(const options *given, comparison *all) {
    if (!given->file_count) return MISUSE("compare needs files from 'vkmoe bench --json'");
    for (uint32_t i = 0; i < given->file_count; i++) TRY(comparison_add_file(all, given->files[i]));
    if (all->run_count < 2 && (!given->html || GIVEN(given, FAIL_IF_SLOWER)))
        return MISUSE("%s holds one run, and a comparison needs two", given->files[0]);
    comparison_judge(all, GIVEN(given, THRESHOLD) ? given->threshold : DEFAULT_THRESHOLD_PERCENT);
    if (given->html) TRY(comparison_write_html(all, given->html));
    if (GIVEN(given, JSON)) comparison_print_json(all);
    else comparison_print_text(all);
    return GIVEN(given, FAIL_IF_SLOWER) ? check_regressions(all) : EXIT_OK;
}

static int compare(const options *given) {
    comparison all = {0};
    const int code = compare_files(given, &all);
    comparison_release(&all);
    return code;
}

const command COMPARE_COMMAND = {
    .name = "compare",
    .summary = "Line up and draw the results of bench",
    .usage = "FILE... [OPTION...]",
    .details = "Each FILE comes from 'vkmoe bench --json'. Cells with the same shape, type and\n"
               "tokens are called faster, slower, same or too noisy against the first run.\n"
               "Ratios are of times: above 1 is slower.",
    .example = "before.json after.json --html report.html",
    .model = RESULT_FILES,
    .accepted = OPTION_BIT(THRESHOLD) | OPTION_BIT(FAIL_IF_SLOWER) | OPTION_BIT(HTML),
    .run = compare,
};
