#include "checkpoint/fixture.h"

#include <ftw.h>
#include <math.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

vkmoe_error error;
vkmoe_checkpoint *checkpoint;
const vkmoe_weights *weights;

static char root[32], current_prefix[64];
static stored_tensor tensors[64];
static uint32_t tensor_count;

typedef struct buffer {
    uint8_t bytes[1 << 20];
    size_t size;
} buffer;

static buffer head, body;

static void make_root(void) {
    snprintf(root, sizeof root, "/tmp/vkmoe-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(root));
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_root(void) { nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS); }

static void enter_folder(void) {
    char name[] = "XXXXXX";
    ck_assert(!chdir(root) && mkdtemp(name) && !chdir(name) && !mkdir(MODEL, 0700));
    tensor_count = 0;
    set_prefix("");
}

static void close_model(void) {
    vkmoe_checkpoint_close(checkpoint);
    checkpoint = NULL;
}

Suite *fixture_suite(const char *name, TCase **tests) {
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    tcase_add_unchecked_fixture(*tests, make_root, remove_root);
    tcase_add_checked_fixture(*tests, enter_folder, close_model);
    tcase_set_timeout(*tests, 60);
    suite_add_tcase(suite, *tests);
    return suite;
}

static void put(buffer *to, const void *bytes, size_t size) {
    if (size > sizeof to->bytes - to->size) abort();
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void put_number(buffer *to, uint64_t number, size_t size) { put(to, &number, size); }

static void put_json_list(buffer *to, const char *format, va_list arguments) {
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    for (const char *at = text; *at; at++) put(to, *at == '\'' ? "\"" : at, 1);
}

VKMOE_PRINTF(2) static void put_json(buffer *to, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put_json_list(to, format, arguments);
    va_end(arguments);
}

void write_bytes(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && !fclose(file));
}

uint8_t *read_bytes(const char *path, size_t *size) {
    static buffer contents;
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    *size = fread(contents.bytes, 1, sizeof contents.bytes - 1, file);
    contents.bytes[*size] = 0;
    fclose(file);
    return contents.bytes;
}

void write_json(const char *path, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    head.size = 0;
    put_json_list(&head, format, arguments);
    va_end(arguments);
    write_bytes(path, head.bytes, head.size);
}

void write_config(const char *family, const char *keys) {
    write_json(CONFIG, "{'model_type': '%s', " SHAPE "%s%s}", family, *keys ? ", " : "", keys);
}

static void finish_safetensors(const char *path, const void *data, size_t size) {
    const uint64_t length = head.size - 8;
    memcpy(head.bytes, &length, 8);
    put(&head, data, size);
    write_bytes(path, head.bytes, head.size);
}

void write_with_header(const char *path, const char *header, const void *data, size_t size) {
    head.size = 8;
    put_json(&head, "%s", header);
    finish_safetensors(path, data, size);
}

void set_prefix(const char *prefix) {
    snprintf(current_prefix, sizeof current_prefix, "%s", prefix);
}

/* Where the tensor is, or where it would go. */
static stored_tensor *slot_of(const char *name) {
    stored_tensor *slot = &tensors[tensor_count];
    snprintf(slot->name, sizeof slot->name, "%s%s", current_prefix, name);
    stored_tensor *found = tensors;
    while (strcmp(found->name, slot->name) != 0) found++;
    return found;
}

void add_tensor(const char *name, stored_type type, const uint32_t *shape) {
    stored_tensor *tensor = slot_of(name);
    tensor->number = (uint32_t)(tensor - tensors);
    tensor_count += tensor->number == tensor_count;
    ck_assert_uint_lt(tensor_count, VKMOE_COUNT(tensors));
    tensor->type = type;
    memset(tensor->shape, 0, sizeof tensor->shape);
    for (size_t i = 0; shape[i]; i++) tensor->shape[i] = shape[i];
}

void add_experts(const char *gate, const char *up, const char *down, stored_type type) {
    const char *const formats[] = {gate, up, down};
    for (int i = 0; i < 3 * EXPERTS; i++) {
        char name[64];
        snprintf(name, sizeof name, formats[i % 3], i / 3);
        if (i % 3 == 2) ADD(name, type, HIDDEN, type == FP4 ? WIDTH / 2 : WIDTH);
        else ADD(name, type, WIDTH, type == FP4 ? HIDDEN / 2 : HIDDEN);
    }
}

void add_latent_model(stored_type type) {
    set_prefix("model.");
    ADD("embed_tokens.weight", F32, VOCABULARY, HIDDEN);
    ADD("norm.weight", F32, HIDDEN);
    set_prefix("model.layers.0.");
    ADD("input_layernorm.weight", F32, HIDDEN);
    ADD("post_attention_layernorm.weight", F32, HIDDEN);
    ADD("mlp.gate_proj.weight", F16, WIDTH, HIDDEN);
    ADD("mlp.up_proj.weight", F16, WIDTH, HIDDEN);
    ADD("mlp.down_proj.weight", F16, HIDDEN, WIDTH);
    set_prefix("model.layers.0.self_attn.");
    ADD("q_proj.weight", F16, 2 * (24 + 8), HIDDEN);
    ADD("kv_a_proj_with_mqa.weight", F16, 32 + 8, HIDDEN);
    ADD("kv_a_layernorm.weight", F16, 32);
    ADD("kv_b_proj.weight", type, 2 * (24 + 16), 32);
    if (type == FP8) ADD("kv_b_proj.weight_scale_inv", E8M0, 2, 1);
    ADD("o_proj.weight", F16, HIDDEN, 2 * 16);
    set_prefix("");
}

/* From 0 to 7, without a short period. */
static uint32_t code_at(const stored_tensor *tensor, size_t index) {
    const uint32_t mixed = ((uint32_t)index + tensor->number * 40503U) * 2654435761U;
    return (mixed ^ mixed >> 15) * 2654435761U >> 29;
}

static float value_at(const stored_tensor *tensor, size_t index) {
    static const float e2m1[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
    const uint32_t code = code_at(tensor, index);
    switch (tensor->type) {
    case F16:
    case BF16:
    case FP8: return 1 + (float)code / 8;
    case FP4: return e2m1[code];
    case Q8_0: return (float)code / 2;
    case E8M0: return ldexpf(1, (int)code);
    default: return (float)(tensor->number * 65536 + index);
    }
}

float stored_value(const char *name, size_t index) {
    const stored_tensor *tensor = slot_of(name);
    if (tensor == tensors + tensor_count) ck_abort_msg("no tensor is named %s", tensor->name);
    return value_at(tensor, index);
}

static void put_data(const stored_tensor *tensor) {
    size_t count = tensor->shape[0] != 0;
    for (const uint32_t *size = tensor->shape; *size; size++) count *= *size;
    for (size_t i = 0; i < count; i++) {
        const float value = value_at(tensor, i);
        const uint32_t code = code_at(tensor, tensor->type == FP4 ? 2 * i : i);
        switch (tensor->type) {
        case F32: put(&body, &value, sizeof value); break;
        case F16: put_number(&body, 0x3c00 + (code << 7), 2); break;
        case BF16: put_number(&body, 0x3f80 + (code << 4), 2); break;
        case Q8_0:
            if (i % 32 == 0) put_number(&body, 0x3800, 2);
            put_number(&body, code, 1);
            break;
        case FP8: put_number(&body, 0x38 + code, 1); break;
        case FP4: put_number(&body, code | code_at(tensor, 2 * i + 1) << 4, 1); break;
        case E8M0: put_number(&body, 127 + code, 1); break;
        case I32: put_number(&body, i % EXPERTS, 4); break;
        case I64: put_number(&body, i % EXPERTS, 8); break;
        default: put_number(&body, 0, 2); /* more than enough for a block type */
        }
    }
}

void write_safetensors(const char *path, uint32_t part, uint32_t parts) {
    static const char *const names[] = {
        [F32] = "F32", [F16] = "F16",     [I32] = "I32",      [I64] = "I64",
        [FP4] = "I8",  [FP8] = "F8_E4M3", [E8M0] = "F8_E8M0", [BF16] = "BF16"};
    head.size = 8;
    body.size = 0;
    put_json(&head, "{'__metadata__': {'format': 'pt'}");
    for (const stored_tensor *at = tensors + part; at < tensors + tensor_count; at += parts) {
        put_json(&head, ", '%s': {'dtype': '%s', 'shape': [", at->name, names[at->type]);
        put_json(&head, "%u", at->shape[0]);
        for (size_t i = 1; at->shape[i]; i++) put_json(&head, ",%u", at->shape[i]);
        const size_t begin = body.size;
        put_data(at);
        put_json(&head, "], 'data_offsets': [%zu, %zu]}", begin, body.size);
    }
    put_json(&head, "} ");
    finish_safetensors(path, body.bytes, body.size);
}

void write_shards(uint32_t parts) {
    ck_assert_uint_gt(parts, 0);
    for (uint32_t part = 0; part < parts; part++) {
        char path[64];
        snprintf(path, sizeof path, MODEL "/%u.safetensors", part);
        write_safetensors(path, part, parts);
    }
    head.size = 0;
    put_json(&head, "{'weight_map': {");
    for (uint32_t i = 0; i < tensor_count; i++)
        put_json(&head, "%s'%s': '%u.safetensors'", i ? ", " : "", tensors[i].name, i % parts);
    put_json(&head, "}}");
    write_bytes(WEIGHTS ".index.json", head.bytes, head.size);
}

static void put_string(const char *text, size_t length) {
    put_number(&head, length, 8);
    put(&head, text, length);
}

static void put_gguf_value(const char *text, size_t length) {
    enum { TYPE_U32 = 4, TYPE_F32 = 6, TYPE_STRING = 8, TYPE_ARRAY = 9 };
    if (*text >= 'a') {
        put_number(&head, TYPE_STRING, 4);
        put_string(text, length);
        return;
    }
    size_t count = 1;
    for (size_t i = 0; i < length; i++) count += text[i] == ',';
    const bool is_real = memchr(text, '.', length);
    if (count > 1) put_number(&head, TYPE_ARRAY, 4);
    put_number(&head, is_real ? TYPE_F32 : TYPE_U32, 4);
    if (count > 1) put_number(&head, count, 8);
    for (char *end; count--; text = end + 1) {
        const float value = strtof(text, &end);
        if (is_real) put(&head, &value, 4);
        else put_number(&head, (uint64_t)value, 4);
    }
}

static void pad(buffer *to) {
    while (to->size % 32) put_number(to, 0, 1);
}

void write_gguf(const char *path, const char *keys, uint32_t part, uint32_t parts) {
    uint64_t counts[2] = {0};
    head.size = body.size = 0;
    put(&head, "GGUF\3\0\0", 8);
    put(&head, counts, sizeof counts);
    const char *all = keys;
    for (const char *equals; (equals = strchr(keys, '=')); keys = equals + strcspn(equals, " ")) {
        keys += strspn(keys, " ");
        char name[96];
        snprintf(name, sizeof name, "%.*s=", (int)(equals - keys), keys);
        if (strstr(all, name) != keys) continue;
        put_string(keys, equals - keys);
        put_gguf_value(equals + 1, strcspn(equals + 1, " "));
        counts[1]++;
    }
    for (const stored_tensor *at = tensors + part; at < tensors + tensor_count; at += parts) {
        uint32_t rank = 0;
        while (at->shape[rank]) rank++;
        put_string(at->name, strlen(at->name));
        put_number(&head, rank, 4);
        while (rank--) put_number(&head, at->shape[rank], 8);
        put_number(&head, at->type, 4);
        pad(&body);
        put_number(&head, body.size, 8);
        put_data(at);
        counts[0]++;
    }
    memcpy(head.bytes + 8, counts, sizeof counts);
    if (counts[0]) pad(&head);
    put(&head, body.bytes, body.size);
    write_bytes(path, head.bytes, head.size);
}

vkmoe_status open_model(const char *path, const vkmoe_checkpoint_params *params) {
    close_model();
    return vkmoe_checkpoint_open(path, params, &checkpoint, &error);
}

vkmoe_status load_model(const char *path) {
    VKMOE_TRY(open_model(path, NULL));
    return vkmoe_checkpoint_get_weights(checkpoint, 0, &weights, &error);
}

const char *rules_of(uint32_t layer) {
    static const char *const scorings[] = {"softmax", "sigmoid", "softplus"};
    if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) return "dense";
    vkmoe_description rules;
    ASSERT_OK(vkmoe_checkpoint_describe(checkpoint, layer, &rules, &error));
    head.size = 0;
    put_json(&head, "%s%s", scorings[rules.scoring], rules.selection_biased ? " bias" : "");
    if (rules.groups)
        put_json(&head, " %u/%u best %u", rules.groups, rules.groups_kept, rules.group_best);
    if (rules.hash_rows) put_json(&head, " hash %u", rules.hash_rows);
    if (rules.normalize) put_json(&head, " norm");
    if (rules.scale != 1) put_json(&head, " x%g", rules.scale);
    if (rules.shared.width)
        put_json(&head, " %s %u", rules.shared_gated ? "gated" : "shared", rules.shared.width);
    if (rules.routed.clamp) put_json(&head, " clamp %g", rules.routed.clamp);
    if (rules.shared.width && rules.shared.clamp != rules.routed.clamp)
        put_json(&head, " and %g", rules.shared.clamp);
    if (rules.activation == VKMOE_ACTIVATION_GPT_OSS && rules.router_biased && rules.routed.biased)
        put_json(&head, " gpt-oss");
    put_number(&head, 0, 1);
    return (const char *)head.bytes;
}
