/* Linked into vkmoe-mpi. With VKMOE_FAULT set, the rank fails when it is sent its rows. */
#include "runtime/state.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
vkmoe_status __real_vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch,
                                    vkmoe_error *error);

vkmoe_status __wrap_vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch,
                                    vkmoe_error *error) {
    const char *fault = batch->flags & VKMOE_FORWARD_NO_SHARED ? getenv("VKMOE_FAULT") : NULL;
    if (fault && !strcmp(fault, "killed")) raise(SIGKILL);
    layer->device->lost = fault && !strcmp(fault, "lost");
    const vkmoe_status status = __real_vkmoe_layer_run(layer, batch, error);
    if (fault && !strcmp(fault, "wrong")) batch->output[0] += 1e3F;
    if (fault && !strcmp(fault, "limited")) setrlimit(RLIMIT_FSIZE, &(struct rlimit){16, 16});
    return status;
}
/* NOLINTEND(bugprone-reserved-identifier) */
