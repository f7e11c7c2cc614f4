/* vkmoe as bench's engine. */
#include "engine.h"

#include "common/batch.h"
#include "common/describe.h"

int engine_open(const vkmoe_device_info *device) {
    (void)device; /* each chain holds it */
    return EXIT_OK;
}

void engine_close(void) {}

void engine_describe(json_object *document) {
    put_text(document, "program", "vkmoe");
    put_text(document, "version", vkmoe_version());
}

uint32_t engine_count_layouts(void) { return 1; }

vkmoe_status engine_load(const chain *layers, const vkmoe_weights *weights,
                         const vkmoe_layer_params *params, engine_layer **layer,
                         vkmoe_error *error) {
    return vkmoe_layer_load(layers->device, weights, params, layer, error);
}

void engine_destroy(engine_layer *layer) { vkmoe_layer_destroy(layer); }

vkmoe_status engine_route(engine_layer *layer, const vkmoe_batch *batch, vkmoe_error *error) {
    vkmoe_batch routing = *batch;
    routing.flags = VKMOE_FORWARD_ROUTE_ONLY;
    return vkmoe_layer_run(layer, &routing, error);
}

vkmoe_status engine_check(const chain *layers, const vkmoe_batch *batch, uint32_t most,
                          cell *result, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_layer_run(layers->layers[0], batch, error));
    result->path = vkmoe_layer_get_path(layers->layers[0], batch->tokens);
    result->note =
        precision_line(layers->device, layers->precision, &layers->description, batch->tokens);
    vkmoe_verdict verdict;
    VKMOE_TRY(batch_verify(layers->weights, batch, most, layers->precision, &verdict, error));
    result->error = verdict.error;
    if (!verdict.passed)
        cell_withhold_time(result, CELL_FAILED, verdict_line(&verdict, layers->precision).text);
    return VKMOE_OK;
}

vkmoe_status engine_time(engine_layer *const *layers, uint32_t length, const vkmoe_batch *batch,
                         double *seconds, uint32_t runs, vkmoe_error *error) {
    return vkmoe_chain_time(layers, length, batch, seconds, runs, error);
}

vkmoe_status engine_time_passes(engine_layer *const *layers, uint32_t length,
                                const vkmoe_batch *batch, double *seconds, uint32_t runs,
                                vkmoe_error *error) {
    return vkmoe_chain_time_passes(layers, length, batch, seconds, runs, error);
}
