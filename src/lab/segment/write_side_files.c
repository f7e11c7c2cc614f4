/* Copying the tokenizer and the other small files of a Hugging Face folder. */
#include "lab/segment/writers.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SIDE_FILE_BYTES = 128 << 20 }; /* the largest tokenizers have about 35 MB */

typedef struct copier {
    vkmoe_stream *stream;
    json_object *rewritten; /* a set of names */
    /* Resolved: the model's folder, and the one that its config.json leads to, which in the hub's
     * cache has the blobs. */
    char *homes[2];
    char left_out[640];
} copier;

static void mark_rewritten(const copier *work, const char *path) {
    vkmoe_stream_set(work->stream, work->rewritten, vkmoe_path_name(path),
                     json_object_new_boolean(true));
}

static bool fail_read(vkmoe_stream *stream, const char *path) {
    stream->status = vkmoe_file_blame(path, vkmoe_file_fail("read", stream->error), stream->error);
    return false;
}

/* A link to elsewhere would put any file of the user's into a model that may get published. */
static bool is_at_home(const copier *work, const char *path) {
    char *target = vkmoe_platform_resolve(path);
    if (!target) return fail_read(work->stream, path);
    const bool at_home = vkmoe_path_is_inside(target, work->homes[0]) ||
                         vkmoe_path_is_inside(target, work->homes[1]);
    free(target);
    return at_home;
}

/* Other copies of the weights would not fit the new config. */
static bool holds_weights(const char *name) {
    return vkmoe_folder_names_weights(name) || vkmoe_text_ends_with(name, ".gguf") ||
           vkmoe_text_ends_with(name, ".index.json");
}

/* False if the file is not one to copy. */
static bool copy_file(const copier *work, const char *path, const char *name) {
    vkmoe_stream *stream = work->stream;
    vkmoe_bytes bytes;
    if (holds_weights(name) || vkmoe_platform_classify(path) != VKMOE_PATH_FILE) return false;
    if (!is_at_home(work, path)) return false;
    if (!vkmoe_platform_map(path, &bytes)) return fail_read(stream, path);
    const bool is_small = bytes.size <= MAX_SIDE_FILE_BYTES;
    if (is_small) {
        vkmoe_stream_open(stream, name);
        vkmoe_stream_put(stream, bytes.data, bytes.size);
        stream->status = vkmoe_mapping_check(bytes.data, vkmoe_stream_close(stream), stream->error);
    }
    vkmoe_platform_unmap(bytes);
    return is_small;
}

static bool visit(void *user, const char *name) {
    copier *work = user;
    vkmoe_stream *stream = work->stream;
    const vkmoe_checkpoint *checkpoint = stream->job->checkpoint;
    if (name[0] == '.' || vkmoe_json_member(work->rewritten, name)) return true;
    char *path = vkmoe_path_sibling(checkpoint->outline.config_path, name);
    if (!path) stream->status = VKMOE_FAIL_MEMORY(stream->error);
    else if (!copy_file(work, path, name))
        vkmoe_list_append(work->left_out, sizeof work->left_out, name);
    free(path);
    return stream->status == VKMOE_OK;
}

static void copy_folder(copier *work, const char *folder) {
    const vkmoe_checkpoint *checkpoint = work->stream->job->checkpoint;
    for (size_t i = 0; i < checkpoint->store.file_count; i++)
        mark_rewritten(work, checkpoint->store.files[i].path);
    mark_rewritten(work, VKMOE_CONFIG_FILE);
    mark_rewritten(work, VKMOE_INDEX_FILE);
    mark_rewritten(work, checkpoint->outline.config_path);
    if (work->stream->status != VKMOE_OK) return;

    work->homes[0] = vkmoe_platform_resolve(folder);
    if (work->homes[0]) work->homes[1] = vkmoe_platform_resolve(checkpoint->outline.config_path);
    char *config = work->homes[1];
    if (config) config[vkmoe_path_name(config) - config - 1] = '\0';
    if (!config || !vkmoe_platform_list(folder, visit, work)) fail_read(work->stream, folder);
}

vkmoe_status vkmoe_write_side_files(vkmoe_stream *stream) {
    char *folder = vkmoe_path_sibling(stream->job->checkpoint->outline.config_path, ".");
    if (!folder) return VKMOE_FAIL_MEMORY(stream->error);
    copier work = {stream, .rewritten = json_object_new_object()};
    copy_folder(&work, folder);
    json_object_put(work.rewritten);
    free(work.homes[0]);
    free(work.homes[1]);
    free(folder);
    if (work.left_out[0])
        vkmoe_segmenter_note(
            stream->job,
            "Not copied, as folders, other weights, links out of the model or files "
            "over %d MiB: %s.",
            MAX_SIDE_FILE_BYTES >> 20, work.left_out);
    return stream->status;
}
