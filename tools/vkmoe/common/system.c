#include "system.h"

#include <string.h>
#include <wchar.h>
#include <wctype.h>

#ifdef _WIN32

#include <stdlib.h>
#include <windows.h>

static UINT console_code_page;

/* The console outlives the program. */
static void restore_console(void) { SetConsoleOutputCP(console_code_page); }

static char *narrow(const wchar_t *wide) {
    const int bytes = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = malloc((size_t)bytes);
    if (text) WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, bytes, NULL, NULL);
    return text;
}

bool system_start(int *count, char ***arguments) {
    console_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);

    /* What main is given has lost every letter outside the system's code page. */
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    *arguments = wide ? calloc((size_t)*count + 1, sizeof **arguments) : NULL;
    bool converted = *arguments;
    for (int i = 0; converted && i < *count; i++) converted = ((*arguments)[i] = narrow(wide[i]));
    LocalFree(wide);
    return converted;
}

size_t system_printable_bytes(const char *text) {
    wchar_t units[2];
    for (int bytes = 1; bytes <= 4 && text[bytes - 1]; bytes++)
        if (MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, bytes, units, 2))
            return iswcntrl(units[0]) ? 0 : (size_t)bytes;
    return 0;
}

/* GetVersionEx tells a program without a manifest that every later Windows is 8. */
void system_describe(char *text, size_t bytes) {
    typedef LONG WINAPI get_version(OSVERSIONINFOW *);
    get_version *get =
        (get_version *)(void (*)(void))GetProcAddress(GetModuleHandleW(L"ntdll"), "RtlGetVersion");
    OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
    const char *processor = getenv("PROCESSOR_ARCHITECTURE");
    if (!get || get(&version)) snprintf(text, bytes, "Windows");
    else
        snprintf(text, bytes, "Windows %lu.%lu.%lu %s", version.dwMajorVersion,
                 version.dwMinorVersion, version.dwBuildNumber, processor ? processor : "");
}

#else

#include <limits.h>
#include <locale.h>
#include <sys/utsname.h>

/* NOLINTNEXTLINE(readability-non-const-parameter): written on Windows */
bool system_start(int *count, char ***arguments) {
    (void)count, (void)arguments;
    /* Which characters are printable; numbers keep the C locale. Containers and services often set
     * no locale, and their names are UTF-8 all the same. */
    const char *name = setlocale(LC_CTYPE, "");
    if (!name || !strcmp(name, "C")) setlocale(LC_CTYPE, "C.UTF-8");
    return true;
}

size_t system_printable_bytes(const char *text) {
    mbstate_t state = {0};
    wchar_t character;
    const size_t left = strnlen(text, MB_LEN_MAX), bytes = mbrtowc(&character, text, left, &state);
    return bytes <= left && iswprint((wint_t)character) ? bytes : 0;
}

void system_describe(char *text, size_t bytes) {
    struct utsname about;
    if (uname(&about) < 0) snprintf(text, bytes, "unknown");
    else snprintf(text, bytes, "%s %s %s", about.sysname, about.release, about.machine);
}

#endif
