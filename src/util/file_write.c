/* Writing a file under a temporary name, which it then trades for its own. */
#include "util/file.h"
#include "util/replacing.h"

#include <errno.h>
#include <stdlib.h>

enum { TEMPORARY_NAMES = 1000, STEP_BYTES = 16 << 20 };

typedef struct writer {
    const char *path;
    const vkmoe_bytes *pieces;
    size_t count;
    vkmoe_error *error;
    vkmoe_status status;
    bool may_give_way, gave_way; /* to a signal */
} writer;

static bool gives_way(writer *work) {
    work->gave_way |= work->may_give_way && vkmoe_replacing_is_interrupted();
    return work->gave_way;
}

static bool write_piece(writer *work, vkmoe_bytes piece, FILE *file) {
    for (size_t done = 0; done < piece.size && !gives_way(work); done += STEP_BYTES) {
        const size_t left = piece.size - done;
        if (fwrite(piece.data + done, left < STEP_BYTES ? left : STEP_BYTES, 1, file) != 1)
            return false;
    }
    return true;
}

static vkmoe_status write_and_close(writer *work, FILE *file, bool sync) {
    bool written = true;
    for (size_t i = 0; written && i < work->count; i++)
        written = write_piece(work, work->pieces[i], file);
    written = written && !fflush(file) && (!sync || gives_way(work) || vkmoe_platform_sync(file));
    const vkmoe_status status = written ? VKMOE_OK : vkmoe_file_fail("write", work->error);
    return fclose(file) && written ? vkmoe_file_fail("write", work->error) : status;
}

/* Creating it exclusively keeps two writers of one path apart. */
static vkmoe_status create_temporary(const char *path, char **name, FILE **file,
                                     vkmoe_error *error) {
    for (unsigned attempt = 0;; attempt++) {
        *name = vkmoe_text_print("%s.%u.tmp", path, attempt);
        if (!*name) return VKMOE_FAIL_MEMORY(error);
        *file = vkmoe_replacing_create(*name, path);
        if (*file) return VKMOE_OK;
        if (errno != EEXIST || attempt == TEMPORARY_NAMES) return vkmoe_file_fail("create", error);
        free(*name);
    }
}

static void write_by_renaming(void *user) {
    writer *work = user;
    char *temporary = NULL;
    FILE *file = NULL;
    work->status = create_temporary(work->path, &temporary, &file, work->error);
    if (file) {
        work->status = write_and_close(work, file, true);
        if (work->status == VKMOE_OK && !gives_way(work) &&
            !vkmoe_platform_replace(temporary, work->path))
            work->status = vkmoe_file_fail("replace", work->error);
        if (work->status != VKMOE_OK || work->gave_way) vkmoe_platform_remove(temporary);
    }
    free(temporary);
}

vkmoe_status vkmoe_file_write(const char *path, const vkmoe_bytes *pieces, size_t count,
                              vkmoe_error *error) {
    writer work = {.pieces = pieces, .count = count, .error = error};
    const vkmoe_path_kind kind = vkmoe_platform_classify(path);
    /* Renaming would put a file in the place of a device such as /dev/null. */
    if (kind != VKMOE_PATH_FILE && kind != VKMOE_PATH_ABSENT) {
        FILE *file = vkmoe_platform_open(path, "wb");
        return file ? write_and_close(&work, file, false) : vkmoe_file_fail("write", error);
    }
    char *target = vkmoe_replacing_follow(path);
    if (!target) return vkmoe_file_fail("write", error);
    work.path = target;
    work.may_give_way = true;
    vkmoe_replacing_hold_signals(write_by_renaming, &work);
    /* The process has outlived the signal, so it still wants its file. */
    if (work.gave_way) {
        work.may_give_way = work.gave_way = false;
        vkmoe_replacing_hold_signals(write_by_renaming, &work);
    }
    free(target);
    return work.status;
}
