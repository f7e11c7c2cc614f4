/* What each test program gives to the common main(). */
#pragma once

#include <check.h>
#include <vkmoe/status.h>

/* The program's tests, or NULL, after printing why, where this machine cannot run them. */
Suite *test_suite(void);

/* Both expect a vkmoe_error named `error` in scope, which the call is given. */
#define ASSERT_OK(call) ck_assert_msg((call) == VKMOE_OK, "%s: %s", #call, error.message)
#define ASSERT_REFUSED(call, status, words)                                                        \
    do {                                                                                           \
        ck_assert_int_eq(call, status);                                                            \
        ck_assert_msg(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);  \
    } while (0)
