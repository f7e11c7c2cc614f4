#include "checkpoint/block.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

/* Multimodal models keep their language model one level down. */
static const char *const roots[] = {"model.", "", "language_model.model.", "model.language_model."};

static vkmoe_name join(const char *start, size_t length, const char *end) {
    vkmoe_name name = {""};
    assert(length + strlen(end) < sizeof name.text);
    memcpy(name.text, start, length);
    memcpy(name.text + length, end, strlen(end) + 1);
    return name;
}

static vkmoe_name qualify(const vkmoe_moe_block *block, const char *name) {
    return join(block->prefix.text, strlen(block->prefix.text), name);
}

vkmoe_name vkmoe_name_expand(const char *pattern, uint32_t number) {
    const char *mark = strchr(pattern, '#');
    if (!mark) return join("", 0, pattern);
    vkmoe_name name;
    snprintf(name.text, sizeof name.text, "%.*s%u%s", (int)(mark - pattern), pattern, number,
             mark + 1);
    return name;
}

vkmoe_name vkmoe_name_relate(const char *weight, const char *suffix) {
    const size_t cut = vkmoe_text_ends_with(weight, ".weight") ? strlen(".weight") : 0;
    return join(weight, strlen(weight) - cut, suffix);
}

vkmoe_name vkmoe_name_bias(const char *weight) {
    return vkmoe_name_relate(weight, vkmoe_text_ends_with(weight, ".weight") ? ".bias" : "_bias");
}

static vkmoe_entry *find(const vkmoe_moe_block *block, const char *name) {
    const vkmoe_name whole = qualify(block, name);
    return vkmoe_store_find(block->store, whole.text);
}

bool vkmoe_block_has(const vkmoe_moe_block *block, const char *name) {
    return find(block, name) != NULL;
}

typedef struct walk {
    size_t next_prefix;
    vkmoe_entries rest;
} walk;

/* Steps through the entries that belong to the block, from a zeroed walk until NULL. */
static vkmoe_entry *next_owned(const vkmoe_moe_block *block, walk *at) {
    const vkmoe_layout *layout = block->layout;
    for (;;) {
        while (at->rest.begin == at->rest.end) {
            if (at->next_prefix == VKMOE_COUNT(layout->owned) || !layout->owned[at->next_prefix])
                return NULL;
            const vkmoe_name prefix = qualify(block, layout->owned[at->next_prefix++]);
            at->rest = vkmoe_store_find_all(block->store, prefix.text);
        }
        vkmoe_entry *entry = at->rest.begin++;
        if (!layout->foreign || entry != find(block, layout->foreign)) return entry;
    }
}

const char *vkmoe_root_find(const vkmoe_store *store, const char *name) {
    for (size_t i = 0; i < VKMOE_COUNT(roots); i++) {
        const vkmoe_name whole = join(roots[i], strlen(roots[i]), name);
        if (vkmoe_store_find(store, whole.text)) return roots[i];
    }
    return NULL;
}

void vkmoe_block_place(vkmoe_moe_block *block, const vkmoe_layout *layout, const char *root) {
    const vkmoe_name name = vkmoe_name_expand(layout->block, block->layer);
    block->layout = layout;
    block->prefix = join(root, strlen(root), name.text);
}

/* Whether `name` is the pattern's tensor, or one of the kinds that go with a weight. */
static bool matches(const char *name, const char *pattern) {
    static const char *const endings[] = {"",        ".weight",    ".bias",
                                          "_bias",   "_blocks",    ".scale",
                                          "_scales", "_scale_inv", ".weight_scale_inv"};
    if (!pattern) return false;
    const vkmoe_name stem = vkmoe_name_relate(pattern, "");
    for (const char *at = stem.text; *at; at++) {
        const size_t length = *at == '#' ? strspn(name, DIGITS) : *name == *at;
        if (!length) return false;
        name += length;
    }
    for (size_t i = 0; i < VKMOE_COUNT(endings); i++)
        if (strcmp(name, endings[i]) == 0) return true;
    return false;
}

static bool matches_mlp(const char *name, const vkmoe_mlp_names *mlp) {
    return matches(name, mlp->gate) || matches(name, mlp->up) || matches(name, mlp->gate_up) ||
           matches(name, mlp->down);
}

static bool is_in_layout(const vkmoe_moe_block *block, const char *name) {
    const vkmoe_layout *layout = block->layout;
    const size_t length = strlen(block->prefix.text);
    if (strncmp(name, block->prefix.text, length) != 0) return false;
    name += length;
    for (size_t i = 0; i < VKMOE_COUNT(layout->routed); i++)
        if (matches_mlp(name, &layout->routed[i])) return true;
    return matches_mlp(name, &layout->shared) || matches(name, layout->router) ||
           matches(name, layout->selection_bias) || matches(name, layout->image_bias) ||
           matches(name, layout->hash_table) || matches(name, layout->shared_gate);
}

/* Puts the block at each place where the family may have it, from 0 until false. */
static bool place_at(vkmoe_moe_block *block, size_t index) {
    const vkmoe_family *family = block->outline->family;
    const size_t layout = index / VKMOE_COUNT(roots);
    if (layout == VKMOE_COUNT(family->layouts) || !family->layouts[layout]) return false;
    vkmoe_block_place(block, family->layouts[layout], roots[index % VKMOE_COUNT(roots)]);
    return true;
}

static vkmoe_status fail_layout(const vkmoe_moe_block *block, const vkmoe_entry *entry,
                                vkmoe_error *error) {
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "%s: layer %u has an unknown layout: vkmoe reads no tensor named %.200s in a "
                      "%s model; use the model's original release, or a GGUF of it",
                      block->path, block->layer, entry->name, block->outline->family->name);
}

static vkmoe_status fail_missing(const vkmoe_moe_block *block, const char *name,
                                 vkmoe_error *error) {
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                      "%s: tensor %s%s is missing; the weights are incomplete, or not those of "
                      "this %s model",
                      block->path, block->prefix.text, name, block->outline->family->name);
}

vkmoe_status vkmoe_block_check_names(const vkmoe_moe_block *block, vkmoe_error *error) {
    walk at = {0};
    for (const vkmoe_entry *entry; (entry = next_owned(block, &at));)
        if (!is_in_layout(block, entry->name)) return fail_layout(block, entry, error);
    return VKMOE_OK;
}

/* Whether this names an expert or router of the layer that none of the family's layouts has. */
static bool is_stray(vkmoe_moe_block block, const char *name) {
    const char *number = strpbrk(name, DIGITS);
    if (!number || strtoul(number, NULL, 10) != block.layer || strstr(name, "mtp")) return false;
    if (!strstr(name, "expert") && !strstr(name, "moe") && !strstr(name, "router")) return false;
    for (size_t i = 0; place_at(&block, i); i++)
        if (is_in_layout(&block, name)) return false;
    return true;
}

vkmoe_status vkmoe_block_locate(vkmoe_moe_block *block, vkmoe_error *error) {
    for (size_t i = 0; place_at(block, i); i++) {
        if (!vkmoe_block_has(block, block->layout->router)) continue;
        walk at = {0};
        for (vkmoe_entry *entry; (entry = next_owned(block, &at));) entry->taken = false;
        return VKMOE_OK;
    }
    for (size_t i = 0; i < block->store->entry_count; i++)
        if (is_stray(*block, block->store->entries[i].name))
            return fail_layout(block, &block->store->entries[i], error);
    vkmoe_block_place(block, block->outline->family->layouts[0], "");
    return fail_missing(block, block->layout->router, error);
}

bool vkmoe_block_is_downloaded(const vkmoe_moe_block *block) {
    const vkmoe_tensor_file *checked = NULL;
    walk at = {0};
    for (const vkmoe_entry *entry; (entry = next_owned(block, &at)); checked = entry->file)
        if (entry->file != checked && !vkmoe_store_has_file(entry->file)) return false;
    return true;
}

vkmoe_status vkmoe_block_take(const vkmoe_moe_block *block, const char *name,
                              const vkmoe_tensor **tensor, vkmoe_error *error) {
    vkmoe_entry *entry = find(block, name);
    if (entry) return vkmoe_store_take(entry, tensor, error);
    VKMOE_TRY(vkmoe_block_check_names(block, error));
    return fail_missing(block, name, error);
}

vkmoe_status vkmoe_block_check_all_taken(const vkmoe_moe_block *block, vkmoe_error *error) {
    walk at = {0};
    for (vkmoe_entry *entry; (entry = next_owned(block, &at));) {
        if (entry->taken) continue;
        const vkmoe_tensor *tensor;
        VKMOE_TRY(vkmoe_store_take(entry, &tensor, error));
        /* transformers saves a shared expert of width 0 as empty tensors. */
        if (vkmoe_shape_count(&tensor->shape, tensor->shape.rank))
            return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                              "%s: the MoE block has an unknown tensor, %.200s, and would compute "
                              "something else without it; either the model's settings do not match "
                              "its weights, or it is a variant of %s that vkmoe does not support",
                              entry->file->path, entry->name, block->outline->family->name);
    }
    return VKMOE_OK;
}
