/* Reporting a failure to the caller. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdarg.h>

#include "gradyn.h"

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Fills `error`, which may be NULL, and returns `status`. Control characters become spaces, since
 * messages quote names from files. */
gradyn_status fail(gradyn_error *error, gradyn_status status, const char *format, ...) PRINTF_LIKE(3, 4);
gradyn_status fail_list(gradyn_error *error, gradyn_status status, const char *format, va_list arguments);

#endif
