/* base/error.h: functions that can fail return -1 or NULL, and describe the cause in the caller's struct. */
#pragma once
#include "base/base.h"

struct error {
    char text[512];
};

void error_format(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_format_context(struct error *err, const char *format, ...) PRINTF_LIKE(2);

/* Sets the message, and gives -1. These are macros so that static analysis can see what they give. */
#define error_set(err, ...) (error_format((err), __VA_ARGS__), -1)
/* The same for a function that returns a pointer: gives NULL. */
#define error_null(err, ...) (error_format((err), __VA_ARGS__), NULL)
/* Puts "context: " before the message, and gives -1. */
#define error_wrap(err, ...) (error_format_context((err), __VA_ARGS__), -1)
