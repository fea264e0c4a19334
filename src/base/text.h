/* Text that grows in an arena. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/arena.h"

/* Set `arena` and zero the rest. Once added to, `bytes` ends with a zero that `size` leaves out. */
typedef struct {
    Arena *arena;
    char *bytes;
    size_t size, capacity;
} Text;

void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2, 3);
const char *text_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
