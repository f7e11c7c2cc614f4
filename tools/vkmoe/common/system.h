/* What the program does differently on Windows, where its text is always UTF-8. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Sets the encoding of the arguments and of the output. False if memory ran out. */
bool system_start(int *count, char ***arguments);

/* The length of the character that `text` starts with, or 0 if it is broken or unprintable. */
size_t system_printable_bytes(const char *text);

/* The operating system and the processor's kind, for a bug report. */
void system_describe(char *text, size_t bytes);
