/* Works on pieces of UTF-8 text without copying them. */
#ifndef APP_TEXT_H
#define APP_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    const char *start;
    size_t size;
} Text;

/* The arguments of "%.*s" that quote input in a message, cut to a readable length. */
#define TEXT_SHOWN(text) (int)((text).size < 60 ? (text).size : 60), (text).start

Text text_of(const char *string);
Text text_between(const char *start, const char *end);
Text text_trim(Text text);
bool text_equals(Text text, const char *word);
bool text_equals_any_case(Text text, const char *word);
bool text_starts_with(Text text, const char *prefix);
bool text_has_any(Text text, const char *characters);

/* Takes the next run of characters that are not `separators` off `rest`. False if none is left. */
bool text_next_field(Text *rest, const char *separators, Text *field);

/* The length of the valid UTF-8 sequence that `text` begins with, or 0. `text` is not empty. */
size_t text_decode(Text text, uint32_t *code);
/* Writes one character as UTF-8 and returns its length. */
size_t text_encode(uint32_t code, char bytes[4]);

/* Prints at most `limit` characters, with ? for those that would upset a terminal; returns how many. */
size_t text_print_safely(FILE *stream, const char *string, size_t limit);

#endif
