/* Finding the config and the weights of a Hugging Face folder. */
#include "checkpoint/config.h"
#include "checkpoint/config_whole.h"
#include "checkpoint/quantization.h"
#include "checkpoint/sources.h"

#include <stdlib.h>
#include <string.h>

bool vkmoe_folder_names_weights(const char *name) {
    static const char *const endings[] = {".safetensors", ".bin", ".pt",      ".pth",
                                          ".ckpt",        ".h5",  ".msgpack", ".onnx"};
    for (size_t i = 0; i < VKMOE_COUNT(endings); i++)
        if (vkmoe_text_ends_with(name, endings[i])) return true;
    return false;
}

/* What the path that the user gave stands for. Any other file stands for its folder. */
typedef enum path_role { FOLDER, CONFIG, INDEX, WEIGHTS } path_role;

static vkmoe_status find_json_role(const char *path, path_role *role, vkmoe_error *error) {
    json_object *object = NULL;
    VKMOE_TRY(vkmoe_json_load(path, &object, error));
    if (vkmoe_json_member(object, "weight_map")) *role = INDEX;
    if (vkmoe_json_member(object, "model_type")) *role = CONFIG;
    json_object_put(object);
    return VKMOE_OK;
}

static vkmoe_status find_role(const char *path, path_role *role, vkmoe_error *error) {
    const vkmoe_path_kind kind = vkmoe_platform_classify(path);
    if (kind == VKMOE_PATH_FOLDER) return VKMOE_OK;
    /* Weights that vkmoe cannot read count too, so that no others run in their place. */
    if (vkmoe_folder_names_weights(path) || vkmoe_text_ends_with(path, ".npz")) *role = WEIGHTS;
    if (*role == WEIGHTS || kind != VKMOE_PATH_FILE) return VKMOE_OK;
    if (vkmoe_text_ends_with(path, ".json")) return find_json_role(path, role, error);
    vkmoe_bytes bytes;
    if (!vkmoe_platform_map(path, &bytes)) return vkmoe_file_fail("read", error);
    /* No text has the zeros that end the length of a safetensors header. */
    if (bytes.size > 8 && memcmp(bytes.data + 4, "\0\0\0\0{", 5) == 0) *role = WEIGHTS;
    vkmoe_platform_unmap(bytes);
    return VKMOE_OK;
}

static vkmoe_status find_config(const char *path, path_role role, char **config,
                                vkmoe_error *error) {
    if (role != CONFIG) VKMOE_TRY(vkmoe_path_find_sibling(path, VKMOE_CONFIG_FILE, config, error));
    if (*config) return VKMOE_OK;
    const bool is_json =
        vkmoe_text_ends_with(path, ".json") && vkmoe_platform_classify(path) == VKMOE_PATH_FILE;
    if (!is_json || role == INDEX)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: the folder has no " VKMOE_CONFIG_FILE
                          "; give a Hugging Face model's folder "
                          "(in the hub's cache, one under snapshots/), or the path of a .gguf file",
                          path);
    *config = vkmoe_text_print("%s", path);
    return *config ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

static vkmoe_status read_config(vkmoe_outline *outline, vkmoe_error *error) {
    json_object *config = NULL;
    vkmoe_status status = vkmoe_json_load(outline->config_path, &config, error);
    if (status == VKMOE_OK) status = vkmoe_config_read(config, outline, error);
    if (status == VKMOE_OK) vkmoe_config_read_whole(config, outline);
    json_object_put(config);
    return vkmoe_file_blame(outline->config_path, status, error);
}

/* Takes over `path`, which is NULL if memory ran out. */
static vkmoe_status open_single(char *path, vkmoe_store *store, vkmoe_error *error) {
    if (!path || vkmoe_store_reserve(store, 1, error) != VKMOE_OK) {
        free(path);
        return VKMOE_FAIL_MEMORY(error);
    }
    store->files[store->file_count++].path = path;
    VKMOE_TRY(vkmoe_store_open_file(&store->files[0], NULL, error));
    return vkmoe_store_gather(store, error);
}

static const char *without_dot(const char *name) {
    return name[0] == '.' && name[1] == '/' ? name + 2 : name;
}

/* Applies the path rules of every system, so that an index means the same on all. "." is refused
 * too: with it, an index could name one shard in many ways, and have it read as many times. */
static bool stays_inside(const char *name) {
    if (strpbrk(name, "\\:")) return false;
    for (name = without_dot(name);; name++) {
        const size_t length = strcspn(name, "/");
        if (strspn(name, ". ") == length) return false;
        name += length;
        if (!*name) return true;
    }
}

/* Numbers the distinct shards, in an object that serves as a hash table. */
static vkmoe_status number_shards(json_object *map, json_object *numbers, vkmoe_error *error) {
    json_object_iter member;
    json_object_object_foreachC(map, member) {
        const bool is_text = json_object_is_type(member.val, json_type_string);
        const char *name = is_text ? json_object_get_string(member.val) : "";
        if (vkmoe_json_member(numbers, name)) continue;
        if (!stays_inside(name))
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                              "it puts tensor %.200s in %.200s, which is no file inside the "
                              "model's folder",
                              member.key, vkmoe_json_show(member.val));
        const int count = json_object_object_length(numbers);
        if (count > VKMOE_MAX_FILES) break; /* enough for the store to refuse */
        if (!vkmoe_json_set(numbers, name, json_object_new_int(count)))
            return VKMOE_FAIL_MEMORY(error);
    }
    return VKMOE_OK;
}

static vkmoe_status list_shards(const char *index, json_object *numbers, vkmoe_store *store,
                                vkmoe_error *error) {
    json_object *map = vkmoe_json_member(store->index, "weight_map");
    if (!json_object_is_type(map, json_type_object) || !json_object_object_length(map))
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "weight_map must give the file of each tensor");
    VKMOE_TRY(number_shards(map, numbers, error));
    VKMOE_TRY(vkmoe_store_reserve(store, (size_t)json_object_object_length(numbers), error));
    json_object_iter member;
    json_object_object_foreachC(numbers, member) {
        char *path = vkmoe_path_sibling(index, without_dot(member.key));
        if (!path) return VKMOE_FAIL_MEMORY(error);
        store->files[store->file_count++].path = path;
    }
    store->entries = calloc((size_t)json_object_object_length(map), sizeof *store->entries);
    if (!store->entries) return VKMOE_FAIL_MEMORY(error);
    json_object_object_foreachC(map, member) {
        const json_object *number = vkmoe_json_member(numbers, json_object_get_string(member.val));
        store->entries[store->entry_count++] =
            (vkmoe_entry){.name = member.key, .file = &store->files[json_object_get_int(number)]};
    }
    return vkmoe_store_sort(store, error);
}

/* Takes over `index`, which is NULL if memory ran out. */
static vkmoe_status open_index(char *index, vkmoe_store *store, vkmoe_error *error) {
    json_object *numbers = json_object_new_object();
    vkmoe_status status =
        index && numbers ? vkmoe_json_load(index, &store->index, error) : VKMOE_FAIL_MEMORY(error);
    if (status == VKMOE_OK) status = list_shards(index, numbers, store, error);
    if (index) vkmoe_file_blame(index, status, error);
    json_object_put(numbers);
    free(index);
    return status;
}

/* A shard stands for all that the folder's index lists, and any other file for itself. */
static vkmoe_status open_named(const char *path, vkmoe_store *store, vkmoe_error *error) {
    char *index;
    VKMOE_TRY(vkmoe_path_find_sibling(path, VKMOE_INDEX_FILE, &index, error));
    if (index) VKMOE_TRY(open_index(index, store, error));
    for (size_t i = 0; i < store->file_count; i++)
        if (strcmp(store->files[i].path, path) == 0) return VKMOE_OK;
    vkmoe_store_close(store);
    return open_single(vkmoe_text_print("%s", path), store, error);
}

vkmoe_status vkmoe_folder_open(const char *path, vkmoe_store *store, vkmoe_outline *outline,
                               vkmoe_error *error) {
    path_role role = FOLDER;
    VKMOE_TRY(vkmoe_file_blame(path, find_role(path, &role, error), error));
    VKMOE_TRY(find_config(path, role, &outline->config_path, error));
    VKMOE_TRY(read_config(outline, error));
    VKMOE_TRY(vkmoe_quantization_check_folder(outline->config_path, error));
    if (role == WEIGHTS) return open_named(path, store, error);
    if (role == INDEX) return open_index(vkmoe_text_print("%s", path), store, error);
    char *found;
    VKMOE_TRY(vkmoe_path_find_sibling(path, VKMOE_SINGLE_FILE, &found, error));
    if (found) return open_single(found, store, error);
    VKMOE_TRY(vkmoe_path_find_sibling(path, VKMOE_INDEX_FILE, &found, error));
    return found ? open_index(found, store, error) : VKMOE_OK;
}

vkmoe_status vkmoe_folder_fail_weights(const char *path, vkmoe_error *error) {
    static const char *const pickles[] = {"pytorch_model.bin", "pytorch_model.bin.index.json"};
    for (size_t i = 0; i < VKMOE_COUNT(pickles); i++) {
        char *found;
        VKMOE_TRY(vkmoe_path_find_sibling(path, pickles[i], &found, error));
        if (!found) continue;
        free(found);
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s: the weights are PyTorch .bin files, which vkmoe does not read; "
                          "download the safetensors, or make them with transformers' "
                          "save_pretrained",
                          path);
    }
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                      "%s: the folder has a config but no weights; download " VKMOE_SINGLE_FILE
                      ", or " VKMOE_INDEX_FILE " and its shards",
                      path);
}
