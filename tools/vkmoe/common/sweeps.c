#include "sweeps.h"

#define COLUMNS "%-10s %-20s"

static const option_row ROWS[SWEEP_OPTION_COUNT] = {SWEEP_OPTION_ROWS};

const char *sweep_name(uint32_t index) { return vkmoe_sweep_name((vkmoe_sweep)index); }

static int parse_values(const options *given, uint32_t id, uint32_t most, sweep *s) {
    s->named |= given->own[id] != NULL;
    return parse_set(&ROWS[id], given->own[id], 1, most, &s->values);
}

int sweeps_parse(const options *given, sweep_table *table) {
    sweep *all = table->sweeps;
    number_list named = {0};
    TRY(parse_set(&ROWS[SWEEP_NAMES], given->own[SWEEP_NAMES], 0, 0, &named));
    for (uint32_t i = 0; i < named.count; i++) all[named.items[i]].named = true;
    TRY(parse_values(given, SWEEP_MASK, VKMOE_MAX_EXPERTS, &all[VKMOE_SWEEP_MASK]));
    TRY(parse_values(given, SWEEP_TOP_K, VKMOE_MAX_TOP_K, &all[VKMOE_SWEEP_TOP_K]));
    TRY(parse_values(given, SWEEP_DEVICES_KEPT, VKMOE_MAX_GROUPS, &all[VKMOE_SWEEP_DEVICES]));
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++) table->any_named |= all[i].named;
    return parse_count(&ROWS[SWEEP_DEVICES], given->own[SWEEP_DEVICES], 1, VKMOE_MAX_GROUPS,
                       &table->devices);
}

static int add_sweep(sweep_table *table, const vkmoe_description *layer, vkmoe_sweep which) {
    sweep *s = &table->sweeps[which];
    vkmoe_error error;
    vkmoe_status status = VKMOE_OK;
    if (!s->values.count)
        status = vkmoe_sweep_suggest(layer, which, table->devices, s->values.items,
                                     &s->values.count, &error);
    for (uint32_t i = 0; status == VKMOE_OK && i < s->values.count; i++) {
        table->labels[table->row_count].sweep = vkmoe_sweep_name(which);
        table->labels[table->row_count].value = s->values.items[i];
        status = vkmoe_ablation_make(layer, which, s->values.items[i], table->devices,
                                     &table->rows[table->row_count], &error);
        table->row_count += status == VKMOE_OK;
    }
    if (status == VKMOE_ERROR_UNSUPPORTED) s->why_skipped = error;
    else if (status != VKMOE_OK) return FAIL("%s: %s", vkmoe_sweep_name(which), error.message);
    return EXIT_OK;
}

int sweeps_add_rows(sweep_table *table, const vkmoe_description *layer, bool all) {
    table->own_top_k = layer->top_k;
    table->labels[table->row_count++].sweep = "none";
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (all || table->sweeps[i].named) TRY(add_sweep(table, layer, (vkmoe_sweep)i));
    return EXIT_OK;
}

static uint32_t top_k_of(const sweep_table *table, uint32_t row) {
    const uint32_t switched = table->rows[row].switches.top_k;
    return switched ? switched : table->own_top_k;
}

line sweeps_heading_line(void) { return line_of(COLUMNS, "sweep", "routing"); }

line sweeps_row_line(const sweep_table *table, uint32_t row) {
    const vkmoe_switches *s = &table->rows[row].switches;
    line routing = s->masked    ? line_of("best %u masked", s->masked)
                   : s->devices ? line_of("%u of %u devices", s->devices_kept, s->devices)
                                : line_of("top %u", top_k_of(table, row));
    if (table->dense) routing = line_of("dense");
    if (table->rows[row].no_shared) line_append(&routing, ", no shared");
    return line_of(COLUMNS, table->labels[row].sweep, routing.text);
}

void sweeps_put_row(json_object *object, const sweep_table *table, uint32_t row) {
    const vkmoe_switches *s = &table->rows[row].switches;
    put_text(object, "sweep", table->labels[row].sweep);
    put_count(object, "value", table->labels[row].value);
    put_count(object, "top_k", top_k_of(table, row));
    put_count(object, "masked", s->masked);
    put_flag(object, "no_shared", table->rows[row].no_shared);
    put_count(object, "devices", s->devices);
    put_count(object, "devices_kept", s->devices_kept);
}

void sweeps_print_skipped(const sweep_table *table) {
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (*table->sweeps[i].why_skipped.message)
            print_line("%-10s skipped: %s", sweep_name(i), table->sweeps[i].why_skipped.message);
}

void sweeps_put_skipped(json_object *document, const sweep_table *table) {
    json_object *skipped = put_object(document, "skipped");
    for (uint32_t i = 0; i < VKMOE_SWEEP_COUNT; i++)
        if (*table->sweeps[i].why_skipped.message)
            put_text(skipped, sweep_name(i), table->sweeps[i].why_skipped.message);
}
