// Each loss is a sum over the experts of (a count over a sequence) x (a sum of scores over it). So
// every expert keeps a tally of its own, and the experts meet only in the summary.
#include "lab/balance_interface.h"

// A mark says all about one token and one expert but the score. It has three counts of 9 bits: the
// token's pairs at the expert, its pairs on the expert's device, and the devices that it reaches.
const uint COUNT_MASK = 0x1ff, DEVICE_SHIFT = 9, REACH_SHIFT = 18;
const uint AMONG_BEST = 1 << 27, SKIPPED = 1 << 28, STARTS_SEQUENCE = 1 << 29;

// Tokens of one sequence.
struct Run {
    // Pairs at the expert, pairs on its device, tokens on its device, and times among the best.
    vec4 counts;
    vec4 sums;   // scores, shares of their token's scores, tokens, and 0
};

// Any stretch of tokens. Until a sequence starts in it, all are in the head.
struct Tally {
    Run head, tail;
    vec4 losses; // of the sequences between head and tail, without the constant factors
    uvec4 loads; // the first three counts, and tokens
    uint starts, sequences, skipped, most_reached;
};

layout(buffer_reference, buffer_reference_align = 16) buffer Tallies { Tally v[]; };

const Run NO_RUN = Run(vec4(0), vec4(0));
const Tally NO_TALLY = Tally(NO_RUN, NO_RUN, vec4(0), uvec4(0), 0, 0, 0, 0);

Run joined(Run a, Run b) { return Run(a.counts + b.counts, a.sums + b.sums); }

void close_sequence(inout Tally tally, Run run) {
    if (run.sums.z != 0) {
        tally.losses += run.counts / run.sums.z * (run.sums.xxxy / run.sums.z);
        tally.sequences++;
    }
}

void append(inout Tally tally, Tally next) {
    if (tally.starts == 0) tally.head = joined(tally.head, next.head);
    else tally.tail = joined(tally.tail, next.head);
    if (next.starts != 0) {
        close_sequence(tally, tally.tail);
        tally.tail = next.tail;
    }
    tally.losses += next.losses, tally.loads += next.loads;
    tally.starts |= next.starts, tally.sequences += next.sequences, tally.skipped += next.skipped;
    tally.most_reached = max(tally.most_reached, next.most_reached);
}
