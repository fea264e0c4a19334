/* Text that grows in an arena. */
#include "base/text.h"

#include <stdio.h>

static void add_list(Text *text, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    text->bytes = arena_grow(text->arena, text->bytes, &text->capacity, text->size + length + 1, 1);
    vsnprintf(text->bytes + text->size, length + 1, format, arguments);
    text->size += length;
}

void text_add(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_list(text, format, arguments);
    va_end(arguments);
}

const char *text_format(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    add_list(&text, format, arguments);
    va_end(arguments);
    return text.bytes;
}
