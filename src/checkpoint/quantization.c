#include "checkpoint/quantization.h"

#include <json_visit.h>
#include <stdlib.h>
#include <string.h>

#define ADVICE "use the model's original release, or a GGUF of it"

/* Only a hint, since the tensors have the last word. */
static vkmoe_format read_plain_format(const json_object *config) {
    json_object *value = vkmoe_json_member(config, "dtype");
    if (!value) value = vkmoe_json_member(config, "torch_dtype");
    const char *name =
        json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    if (strcmp(name, "float32") == 0) return VKMOE_FORMAT_F32;
    return strcmp(name, "float16") == 0 ? VKMOE_FORMAT_F16 : VKMOE_FORMAT_BF16;
}

static bool read_block_side(const json_object *sides, size_t index, uint32_t step, uint32_t *side) {
    uint64_t value = 0;
    if (!vkmoe_json_to_count(json_object_array_get_idx(sides, index), &value)) return false;
    *side = (uint32_t)value;
    return value && value <= VKMOE_MAX_SIZE && value % step == 0;
}

static void read_fp8(vkmoe_json_keys *keys, vkmoe_checkpoint_info *info) {
    static const char *const kinds[] = {"e4m3", "float8_e4m3fn", NULL};
    vkmoe_json_read_choice(keys, "fmt", kinds, 0);
    json_object *sides = vkmoe_json_member(keys->object, "weight_block_size");
    if (vkmoe_json_length(sides) == 2 && read_block_side(sides, 0, 8, &info->fp8_block_rows) &&
        read_block_side(sides, 1, 32, &info->fp8_block_columns))
        return;
    VKMOE_KEEP_FAIL(keys, VKMOE_ERROR_UNSUPPORTED,
                    "weight_block_size is %.60s, but vkmoe reads FP8 only in blocks such as "
                    "[128, 128], of a multiple of 8 rows and of 32 columns, up to %u",
                    vkmoe_json_show(sides), VKMOE_MAX_SIZE);
}

static vkmoe_status fail_method(const char *key, const char *value, vkmoe_error *error) {
    return VKMOE_FAIL(
        error, VKMOE_ERROR_UNSUPPORTED,
        "the weights have a quantisation that vkmoe does not read (%s is %.80s); " ADVICE, key,
        value);
}

enum { ALGORITHMS_BYTES = 80 };

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c fixes the signature. */
static int list_algo(json_object *value, int flags, json_object *up, const char *key, size_t *at,
                     void *list) {
    (void)flags, (void)up, (void)at;
    if (value && key && (strcmp(key, "quant_algo") == 0 || strcmp(key, "moe_quant_algo") == 0) &&
        !strstr(list, vkmoe_json_show(value)))
        vkmoe_list_append(list, ALGORITHMS_BYTES, vkmoe_json_show(value));
    return JSON_C_VISIT_RETURN_CONTINUE;
}

/* NVIDIA's ModelOpt keeps the old quant_method, and may name an algorithm for each module. */
static vkmoe_status check_algorithms(json_object *quantization, vkmoe_error *error) {
    char list[ALGORITHMS_BYTES] = "";
    json_c_visit(quantization, 0, list_algo, list);
    return list[0] ? fail_method("quant_algo", list, error) : VKMOE_OK;
}

static vkmoe_status check_side_file(const char *path, vkmoe_error *error) {
    json_object *keys = NULL;
    VKMOE_TRY(vkmoe_json_load(path, &keys, error));
    vkmoe_status status = check_algorithms(keys, error);
    if (vkmoe_json_member(keys, "desc_act")) status = fail_method("it", "GPTQ", error);
    if (vkmoe_json_member(keys, "w_bit")) status = fail_method("it", "AWQ", error);
    json_object_put(keys);
    return status;
}

vkmoe_status vkmoe_quantization_check_folder(const char *config_path, vkmoe_error *error) {
    /* Those of ModelOpt, AutoGPTQ and AutoAWQ. */
    static const char *const names[] = {"hf_quant_config.json", "quantize_config.json",
                                        "quant_config.json"};
    for (size_t i = 0; i < VKMOE_COUNT(names); i++) {
        char *path;
        VKMOE_TRY(vkmoe_path_find_sibling(config_path, names[i], &path, error));
        if (!path) continue;
        const vkmoe_status status = vkmoe_file_blame(path, check_side_file(path, error), error);
        free(path);
        VKMOE_TRY(status);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_quantization_read(const json_object *config, vkmoe_outline *outline,
                                     vkmoe_description *layer, vkmoe_error *error) {
    layer->router_format = read_plain_format(config);
    vkmoe_formats_set(&layer->routed, layer->router_format);
    vkmoe_formats_set(&layer->shared, layer->router_format);

    /* MLX has a key of its own. */
    json_object *mlx = vkmoe_json_member(config, "quantization");
    if (mlx) return fail_method("MLX's quantization", vkmoe_json_show(mlx), error);
    json_object *quantization = vkmoe_json_member(config, "quantization_config");
    if (!quantization) return VKMOE_OK;
    VKMOE_TRY(check_algorithms(quantization, error));

    vkmoe_json_keys keys = {quantization, error, VKMOE_OK};
    const char *method = vkmoe_json_read_text(&keys, "quant_method");
    VKMOE_TRY(keys.status);
    if (!method) return fail_method("quantization_config", vkmoe_json_show(quantization), error);
    if (strcmp(method, "mxfp4") == 0 && (outline->family->traits & VKMOE_FAMILY_GPT_OSS)) {
        vkmoe_formats_set(&layer->routed, VKMOE_FORMAT_FP4);
        return VKMOE_OK;
    }
    if (strcmp(method, "fp8") != 0) {
        /* compressed-tensors is many formats, NVFP4 among them. */
        json_object *format = vkmoe_json_member(quantization, "format");
        char name[80];
        snprintf(name, sizeof name, "\"%.30s\"%s%.32s", method, format ? " as " : "",
                 format ? vkmoe_json_show(format) : "");
        return fail_method("quant_method", name, error);
    }
    read_fp8(&keys, &outline->info);
    enum { FP4, FP8 };
    static const char *const types[] = {"fp4", "fp8", NULL};
    /* V4 keeps the key at the top, and V4.1 inside quantization_config. */
    json_object *top = vkmoe_json_member(config, "expert_dtype");
    unsigned type = top ? vkmoe_json_choose(&keys, top, "expert_dtype", types) : FP8;
    type = vkmoe_json_read_choice(&keys, "expert_dtype", types, type);
    vkmoe_formats_set(&layer->routed, type == FP4 ? VKMOE_FORMAT_FP4 : VKMOE_FORMAT_FP8);
    vkmoe_formats_set(&layer->shared, VKMOE_FORMAT_FP8);
    return keys.status;
}
