/* The output's config.json: the input's, with the keys that segmentation changes. */
#include "checkpoint/config.h"
#include "lab/segment/writers.h"

#define SCALE_KEY "routed_scaling_factor"

/* A multimodal model has its keys in text_config, and may repeat some at the top. */
typedef struct config {
    vkmoe_stream *stream;
    json_object *top, *text;
} config;

static json_object *find(const config *keys, const char *key) {
    json_object *nested = vkmoe_json_member(keys->text, key);
    return nested ? nested : vkmoe_json_member(keys->top, key);
}

static void set(const config *keys, const char *key, json_object *value) {
    if (keys->text != keys->top && vkmoe_json_member(keys->top, key))
        vkmoe_stream_set(keys->stream, keys->top, key, json_object_get(value));
    vkmoe_stream_set(keys->stream, keys->text, key, value);
}

static void set_count(const config *keys, const char *key, uint32_t count) {
    set(keys, key, json_object_new_int64(count));
}

static void update_count(const config *keys, const char *key, uint32_t count) {
    if (find(keys, key)) set_count(keys, key, count);
}

static void edit(const config *keys, const vkmoe_segmenter *job) {
    const vkmoe_description *before = &job->result->before, *after = &job->result->after;
    const unsigned traits = job->checkpoint->outline.family->traits;
    for (size_t i = 0; i < VKMOE_COUNT(vkmoe_expert_count_keys); i++)
        update_count(keys, vkmoe_expert_count_keys[i], after->experts);
    set_count(keys, vkmoe_config_experts_key(keys->text, job->checkpoint->outline.family),
              after->experts);
    set_count(keys, "num_experts_per_tok", after->top_k);
    /* gpt-oss's own code reads this spelling. */
    update_count(keys, "experts_per_token", after->top_k);
    if (job->draft.experts) {
        update_count(keys, VKMOE_DRAFT_EXPERTS_KEY, job->draft.experts);
        update_count(keys, VKMOE_DRAFT_TOP_K_KEY, job->draft.top_k);
    }
    set_count(keys, vkmoe_config_width_key(traits), after->routed.width);
    if ((traits & VKMOE_FAMILY_SHARED) && after->shared.width)
        set_count(keys, "n_shared_experts", after->shared.width / after->routed.width);
    if (after->groups != before->groups) {
        set_count(keys, "n_group", after->groups);
        set_count(keys, "topk_group", after->groups_kept);
    }
    if (job->result->compensation != VKMOE_COMPENSATION_SCALE) return;
    const double scale =
        find(keys, SCALE_KEY) ? json_object_get_double(find(keys, SCALE_KEY)) : before->scale;
    set(keys, SCALE_KEY, json_object_new_double(scale * job->params->factor));
}

vkmoe_status vkmoe_write_config(vkmoe_stream *stream) {
    const vkmoe_segmenter *job = stream->job;
    const char *path = job->checkpoint->outline.config_path;
    config keys = {.stream = stream};
    VKMOE_TRY(
        vkmoe_file_blame(path, vkmoe_json_load(path, &keys.top, stream->error), stream->error));
    keys.text = vkmoe_json_member(keys.top, "text_config");
    if (!json_object_is_type(keys.text, json_type_object)) keys.text = keys.top;
    edit(&keys, job);
    snprintf(job->result->file, sizeof job->result->file, VKMOE_CONFIG_FILE);
    const vkmoe_status status = vkmoe_stream_write_json(stream, VKMOE_CONFIG_FILE, keys.top);
    json_object_put(keys.top);
    return status;
}
