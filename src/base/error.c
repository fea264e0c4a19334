/* Reporting a failure to the caller. */
#include "base/error.h"

#include <stdio.h>
#include <string.h>

gradyn_status fail_list(gradyn_error *error, gradyn_status status, const char *format, va_list arguments) {
    if (!error) return status;
    char message[sizeof error->message] = ""; /* An argument may be the earlier message. */
    vsnprintf(message, sizeof message, format, arguments);
    for (char *at = message; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f) *at = ' ';
    memcpy(error->message, message, sizeof message);
    error->status = status;
    return status;
}

gradyn_status fail(gradyn_error *error, gradyn_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fail_list(error, status, format, arguments);
    va_end(arguments);
    return status;
}
