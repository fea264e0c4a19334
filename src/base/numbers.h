/* Numbers as text, whatever locale the host has set. */
#ifndef BASE_NUMBERS_H
#define BASE_NUMBERS_H

#include "base/arena.h"

/* As strtod in the C locale. */
double numbers_read(Trap *trap, const char *text, const char **end);

typedef struct {
    char text[40];
} NumberText;

/* Digits that read back to the same double, or "inf", "-inf" or "nan". */
NumberText numbers_write(double number);

#endif
