/* Numbers as text, whatever locale the host has set. */
#include "base/numbers.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

double numbers_read(Trap *trap, const char *text, const char **end) {
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!locale) trap_raise(trap, GRADYN_NO_MEMORY, "out of memory while reading a number");
    char *after;
    double number = strtod_l(text, &after, locale);
    freelocale(locale);
    *end = after;
    return number;
}

NumberText numbers_write(double number) {
    NumberText local, written = {""};
    snprintf(local.text, sizeof local.text, "%.17g", isnan(number) ? fabs(number) : number);
    /* Whatever else stands among the digits is the locale's decimal point. */
    char *to = written.text;
    for (const char *from = local.text; *from; from++) {
        if (strchr("0123456789+-einfa", *from))
            *to++ = *from;
        else if (to == written.text || to[-1] != '.')
            *to++ = '.';
    }
    return written;
}
