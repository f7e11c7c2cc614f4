#include "runtime/plans.h"

#include "gpu/plan.h"
#include "model/validate.h"
#include "runtime/queue.h"
#include "runtime/storage_pipelines.h"
#include <stdlib.h>
#include <string.h>

/* A call uses one variant of each description, so the older ones are idle. An ablation takes its
 * variants in turn, and rebuilds them if they are more. */
enum { KEPT_VARIANTS = 32 };

typedef struct vkmoe_known_plan vkmoe_known_plan;
struct vkmoe_known_plan {
    vkmoe_known_plan *next;        /* that was used before this one */
    const vkmoe_plan *varies;      /* the layers' own plan. NULL where this is one, and so stays */
    vkmoe_description description; /* as switched */
    uint32_t masked;
    bool tuned;
    vkmoe_tuning tuning;
    vkmoe_plan *plan;
    vkmoe_work pace;
};

static bool is_same(const vkmoe_known_plan *a, const vkmoe_known_plan *b) {
    return vkmoe_descriptions_equal(&a->description, &b->description) && a->masked == b->masked &&
           a->tuned == b->tuned &&
           !memcmp(a->tuning.knobs, b->tuning.knobs, sizeof a->tuning.knobs);
}

static vkmoe_status add_plan(vkmoe_device *device, const vkmoe_known_plan *wanted,
                             vkmoe_error *error) {
    vkmoe_known_plan *known = malloc(sizeof *known);
    if (!known) return VKMOE_FAIL_MEMORY(error);
    *known = *wanted;
    known->pace = VKMOE_SLOWEST_PACE;
    known->tuning.head = (vkmoe_extension){VKMOE_EXTENSION_TUNING, NULL};
    const vkmoe_switches switches = {
        {VKMOE_EXTENSION_SWITCHES, known->tuned ? &known->tuning.head : NULL},
        .masked = known->masked};
    const vkmoe_plan_params params = {.next = &switches.head};
    const vkmoe_status status = vkmoe_plan_create_borrowing(
        device->context, &known->description, &params, known->varies, &known->plan, error);
    if (status != VKMOE_OK) {
        free(known);
        return status;
    }
    if (*known->plan->warning.message) device->first->warning = known->plan->warning;
    known->next = device->plans;
    device->plans = known;
    vkmoe_pipelines_save(device);
    return VKMOE_OK;
}

static void remove_plan(vkmoe_known_plan **link) {
    vkmoe_known_plan *known = *link;
    *link = known->next;
    vkmoe_plan_destroy(known->plan);
    free(known);
}

static void make_room_for_variant(vkmoe_device *device, const vkmoe_plan *of) {
    uint32_t count = 0;
    for (vkmoe_known_plan **link = &device->plans; *link;)
        if ((*link)->varies == of && ++count >= KEPT_VARIANTS) remove_plan(link);
        else link = &(*link)->next;
}

static vkmoe_status find_plan(vkmoe_device *device, const vkmoe_known_plan *wanted,
                              const vkmoe_plan **plan, vkmoe_error *error) {
    vkmoe_known_plan **link = &device->plans;
    while (*link && !is_same(*link, wanted)) link = &(*link)->next;
    vkmoe_known_plan *known = *link;
    if (known) {
        *link = known->next, known->next = device->plans, device->plans = known;
        if (!wanted->varies) known->varies = NULL;
    } else {
        if (wanted->varies) make_room_for_variant(device, wanted->varies);
        VKMOE_TRY(add_plan(device, wanted, error));
    }
    *plan = device->plans->plan;
    return VKMOE_OK;
}

vkmoe_status vkmoe_device_plan(vkmoe_device *device, const vkmoe_description *description,
                               const vkmoe_plan **plan, vkmoe_error *error) {
    return find_plan(device, &(vkmoe_known_plan){.description = *description}, plan, error);
}

vkmoe_status vkmoe_layer_vary(const vkmoe_layer *layer, const vkmoe_extension *next,
                              vkmoe_layer *varied, vkmoe_error *error) {
    *varied = *layer;
    VKMOE_TRY(vkmoe_device_check(layer->device, error));
    if (!next) return VKMOE_OK;
    const vkmoe_switches *switches = vkmoe_extension_find(next, VKMOE_EXTENSION_SWITCHES);
    const vkmoe_tuning *tuning = vkmoe_extension_find(next, VKMOE_EXTENSION_TUNING);
    VKMOE_TRY(vkmoe_switches_apply(switches, &layer->description, &varied->description, error));
    vkmoe_known_plan wanted = {.varies = layer->plan,
                               .description = varied->description,
                               .masked = switches ? switches->masked : 0,
                               .tuned = tuning != NULL};
    if (tuning) wanted.tuning = *tuning;
    return find_plan(layer->device, &wanted, &varied->plan, error);
}

const char *vkmoe_device_get_warning(const vkmoe_device *device) {
    const char *text = device->first->warning.message;
    for (uint32_t i = 0; !*text && i < device->member_count; i++)
        text = device->members[i]->context->warning.message;
    return *text ? text : NULL;
}

vkmoe_work *vkmoe_device_pace(vkmoe_device *device, const vkmoe_plan *plan) {
    vkmoe_known_plan *known = device->plans;
    while (known->plan != plan) known = known->next;
    return &known->pace;
}

void vkmoe_plans_destroy(vkmoe_device *device) {
    while (device->plans) remove_plan(&device->plans);
}
