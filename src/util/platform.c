/* NOLINTNEXTLINE(bugprone-reserved-identifier): for madvise, as glibc ignores POSIX's advice. */
#define _DEFAULT_SOURCE
#define _DARWIN_C_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include "util/platform.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_dots(const char *name) { return !strcmp(name, ".") || !strcmp(name, ".."); }

#ifdef _WIN32

#include <direct.h>
#include <io.h>
#include <windows.h>

typedef struct wide_text {
    wchar_t units[4096];
} wide_text;

/* Text that does not convert becomes empty, which every call refuses as a name. */
static const wchar_t *widen(const char *text, wide_text *wide) {
    const int capacity = (int)(sizeof wide->units / sizeof wide->units[0]);
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide->units, capacity))
        wide->units[0] = 0;
    return wide->units;
}

/* Not _wstat, which refuses a folder that ends in a separator and does not follow links. */
vkmoe_path_kind vkmoe_platform_classify(const char *path) {
    wide_text wide;
    HANDLE file =
        CreateFileW(widen(path, &wide), 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE) {
        errno = GetLastError() == ERROR_ACCESS_DENIED ? EACCES : ENOENT;
        return VKMOE_PATH_ABSENT;
    }
    BY_HANDLE_FILE_INFORMATION about;
    const bool on_disk =
        GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &about);
    CloseHandle(file);
    if (!on_disk) return VKMOE_PATH_SPECIAL;
    return about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? VKMOE_PATH_FOLDER : VKMOE_PATH_FILE;
}

char *vkmoe_platform_resolve(const char *path) {
    wide_text wide, full;
    char text[2 * sizeof wide.units];
    if (!_wfullpath(full.units, widen(path, &wide), sizeof full.units / sizeof full.units[0]))
        return NULL;
    WideCharToMultiByte(CP_UTF8, 0, full.units, -1, text, (int)sizeof text, NULL, NULL);
    return _strdup(text);
}

int vkmoe_platform_open_to_map(const char *path) {
    wide_text wide;
    return _wopen(widen(path, &wide), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
}

FILE *vkmoe_platform_open(const char *path, const char *mode) {
    wide_text wide_path, wide_mode;
    return _wfopen(widen(path, &wide_path), widen(mode, &wide_mode));
}

/* The fopen of msvcrt has no mode "x". */
FILE *vkmoe_platform_create(const char *path) {
    wide_text wide;
    const int file = _wopen(widen(path, &wide), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY,
                            _S_IREAD | _S_IWRITE);
    if (file < 0) return NULL;
    FILE *stream = _fdopen(file, "wb");
    if (!stream) _close(file);
    return stream;
}

bool vkmoe_platform_sync(FILE *file) { return _commit(_fileno(file)) == 0; }

bool vkmoe_platform_replace(const char *from, const char *to) {
    wide_text wide_from, wide_to;
    errno = EACCES;
    return MoveFileExW(widen(from, &wide_from), widen(to, &wide_to), MOVEFILE_REPLACE_EXISTING);
}

void vkmoe_platform_remove(const char *path) {
    wide_text wide;
    if (_wremove(widen(path, &wide))) _wrmdir(wide.units);
}

bool vkmoe_platform_create_folder(const char *path) {
    wide_text wide;
    return _wmkdir(widen(path, &wide)) == 0;
}

bool vkmoe_platform_list(const char *folder, bool (*visit)(void *user, const char *name),
                         void *user) {
    wide_text wide;
    char text[sizeof wide.units];
    snprintf(text, sizeof text, "%s/*", folder);
    struct _wfinddata64_t found;
    const intptr_t search = _wfindfirst64(widen(text, &wide), &found);
    if (search == -1) return false;
    do WideCharToMultiByte(CP_UTF8, 0, found.name, -1, text, (int)sizeof text, NULL, NULL);
    while ((is_dots(text) || visit(user, text)) && _wfindnext64(search, &found) == 0);
    _findclose(search);
    return true;
}

/* Unlocking pages that are not locked takes them out of the working set. */
void vkmoe_platform_evict(vkmoe_bytes mapping) {
    VirtualUnlock((void *)mapping.data, mapping.size);
}

bool vkmoe_platform_get_variable(const char *name, char value[VKMOE_VARIABLE_BYTES]) {
    wide_text wide;
    const wchar_t *found = _wgetenv(widen(name, &wide));
    return found &&
           WideCharToMultiByte(CP_UTF8, 0, found, -1, value, VKMOE_VARIABLE_BYTES, NULL, NULL);
}

#else

#include <dirent.h>
#include <sys/mman.h>
#include <unistd.h>

vkmoe_path_kind vkmoe_platform_classify(const char *path) {
    struct stat status;
    if (stat(path, &status)) return VKMOE_PATH_ABSENT;
    if (S_ISDIR(status.st_mode)) return VKMOE_PATH_FOLDER;
    return S_ISREG(status.st_mode) ? VKMOE_PATH_FILE : VKMOE_PATH_SPECIAL;
}

char *vkmoe_platform_resolve(const char *path) { return realpath(path, NULL); }

int vkmoe_platform_open_to_map(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

FILE *vkmoe_platform_open(const char *path, const char *mode) { return fopen(path, mode); }

FILE *vkmoe_platform_create(const char *path) { return fopen(path, "wbx"); }

bool vkmoe_platform_sync(FILE *file) { return fsync(fileno(file)) == 0; }

bool vkmoe_platform_replace(const char *from, const char *to) { return rename(from, to) == 0; }

void vkmoe_platform_remove(const char *path) { remove(path); }

bool vkmoe_platform_create_folder(const char *path) { return mkdir(path, 0777) == 0; }

bool vkmoe_platform_list(const char *folder, bool (*visit)(void *user, const char *name),
                         void *user) {
    DIR *list = opendir(folder);
    if (!list) return false;
    const struct dirent *entry;
    while ((entry = readdir(list)) && (is_dots(entry->d_name) || visit(user, entry->d_name))) {
    }
    closedir(list);
    return true;
}

void vkmoe_platform_evict(vkmoe_bytes mapping) {
    madvise((void *)mapping.data, mapping.size, MADV_DONTNEED);
}

bool vkmoe_platform_get_variable(const char *name, char value[VKMOE_VARIABLE_BYTES]) {
    const char *found = getenv(name);
    return found && snprintf(value, VKMOE_VARIABLE_BYTES, "%s", found) < VKMOE_VARIABLE_BYTES;
}

#endif

bool vkmoe_platform_make_folder(const char *path) {
    const size_t length = strlen(path);
    char *parent = calloc(length + 1, 1);
    if (!parent) return false;
    /* A parent that cannot be made shows in the last call. */
    for (size_t i = 0; i < length; i++) {
        if (i && strchr(VKMOE_SEPARATORS, path[i])) vkmoe_platform_create_folder(parent);
        parent[i] = path[i];
    }
    free(parent);
    if (vkmoe_platform_create_folder(path)) return true;
    const int cause = errno;
    const bool is_there = vkmoe_platform_classify(path) == VKMOE_PATH_FOLDER;
    errno = cause;
    return is_there;
}
