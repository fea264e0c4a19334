/* Reading the parts of an MLIR statement: types, lists, strings and constants. */
#include <ctype.h>

#include "base/numbers.h"
#include "compiler/front/onnx/protobuf_write.h"
#include "compiler/front/stablehlo/text.h"

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static void advance(Bytes *text, size_t count) {
    text->bytes += count;
    text->size -= count;
}

/* A whole number with a sign, which may be missing. Returns false if there is none. */
static bool read_integer(Arena *arena, Bytes *text, int64_t *number) {
    size_t at = text->size && *text->bytes == '-', first = at;
    for (*number = 0; at < text->size && is_digit(text->bytes[at]); at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, (first ? -1 : 1) * (text->bytes[at] - '0'), number))
            HLO_REFUSE(arena, "an integer has more than 64 bits");
    if (at > first) advance(text, at);
    return at > first;
}

HloType hlo_type(Arena *arena, Bytes text) {
    static const struct {
        const char *name;
        OnnxType type;
    } elements[] = {{"f32", ONNX_FLOAT},   {"f64", ONNX_DOUBLE}, {"i1", ONNX_BOOL},   {"i8", ONNX_INT8},
                    {"i16", ONNX_INT16},   {"i32", ONNX_INT32},  {"i64", ONNX_INT64}, {"ui8", ONNX_UINT8},
                    {"ui16", ONNX_UINT16}, {"ui32", ONNX_UINT32}};
    HloType type = {0};
    while (text.size && (*text.bytes == '?' || is_digit(*text.bytes))) {
        if (type.rank == HLO_RANK) HLO_REFUSE(arena, "a tensor has more than %d axes", HLO_RANK);
        int64_t *extent = &type.dims[type.rank++];
        if (!read_integer(arena, &text, extent)) *extent = -1, advance(&text, 1);
        if (*extent >= INT32_MAX || !text.size || *text.bytes != 'x')
            HLO_REFUSE(arena, "a tensor's shape cannot be read, or is too large");
        advance(&text, 1);
    }
    for (size_t i = 0; i < COUNT_OF(elements); i++)
        if (bytes_equal(text, elements[i].name)) type.element = elements[i].type;
    if (!type.element) HLO_REFUSE(arena, "the element type %.*s is not supported", BYTES_TEXT(text));
    return type;
}

double hlo_size(const HloType *type) {
    double size = 1;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis] < 0) return -1;
        size *= (double)type->dims[axis];
    }
    return size;
}

Bytes hlo_attribute(const HloStatement *statement, const char *key) {
    for (size_t i = 0; i < statement->attributes.count; i++)
        if (bytes_equal(statement->attributes.items[i].key, key)) return statement->attributes.items[i].value;
    return (Bytes){0};
}

/* Letters, digits and what else a number may hold. */
static Bytes read_word(Bytes *text) {
    Bytes word = {text->bytes, 0};
    while (word.size < text->size && (isalnum((unsigned char)word.bytes[word.size]) ||
                                      (word.bytes[word.size] && strchr("+-._", word.bytes[word.size]))))
        word.size++;
    advance(text, word.size);
    return word;
}

HloList hlo_read_list(Arena *arena, Bytes *text) {
    HloList list = {0};
    for (int depth = 0; text->size && *text->bytes != '\n';) {
        int64_t number;
        Bytes word = {0};
        if (read_integer(arena, text, &number) || bytes_equal(word = read_word(text), "true") ||
            bytes_equal(word, "false")) {
            if (list.count == 2 * HLO_RANK)
                HLO_REFUSE(arena, "a list has more than %d numbers", 2 * HLO_RANK);
            list.at[list.count++] = word.size ? *word.bytes == 't' : number;
            if (number < -INT32_MAX || number > INT32_MAX)
                HLO_REFUSE(arena, "a number in a list is too large");
            if (!depth) break;
        } else if (!word.size) {
            char letter = *text->bytes;
            advance(text, 1);
            depth += (letter == '[' || letter == '<') - (letter == ']' || letter == '>');
            if ((letter == ']' || letter == '>' || letter == ',' || letter == '}') && depth <= 0) break;
        }
    }
    return list;
}

HloList hlo_list(Arena *arena, const HloStatement *statement, const char *key) {
    Bytes value = hlo_attribute(statement, key);
    return hlo_read_list(arena, &value);
}

static int hex_digit(char letter) {
    return is_digit(letter)                 ? letter - '0'
           : letter >= 'A' && letter <= 'F' ? letter - 'A' + 10
           : letter >= 'a' && letter <= 'f' ? letter - 'a' + 10
                                            : -1;
}

const char *hlo_string(Arena *arena, Bytes value) {
    while (value.size && *value.bytes == ' ') advance(&value, 1);
    if (!value.size || *value.bytes != '"') return bytes_string(arena, read_word(&value));
    Text text = {.arena = arena};
    for (size_t at = 1; at < value.size && value.bytes[at] != '"'; at++) {
        char letter = value.bytes[at];
        if (letter == '\\' && at + 2 < value.size) {
            int high = hex_digit(letter = value.bytes[++at]), low = hex_digit(value.bytes[at + 1]);
            if (high >= 0 && low >= 0)
                letter = (char)(16 * high + low), at++;
            else if (letter == 'n' || letter == 't')
                letter = letter == 'n' ? '\n' : '\t';
        }
        protobuf_put_raw(&text, (Bytes){&letter, 1});
    }
    return bytes_string(arena, (Bytes){text.bytes, text.size});
}

/* The entries' bytes as they lie in memory. Truth values may be packed, eight to a byte. */
static Bytes read_blob(Arena *arena, Bytes digits, const HloType *type, size_t count) {
    size_t size = digits.size / 2;
    unsigned char *bytes = NEW(arena, unsigned char, size);
    for (size_t i = 0; i < size; i++) {
        int high = hex_digit(digits.bytes[2 * i]), low = hex_digit(digits.bytes[2 * i + 1]);
        if (high < 0 || low < 0) HLO_REFUSE(arena, "a constant's digits cannot be read");
        bytes[i] = (unsigned char)(16 * high + low);
    }
    if (type->element != ONNX_BOOL) return (Bytes){(char *)bytes, size};
    bool is_packed = size != count && size == (count + 7) / 8;
    char *truths = NEW(arena, char, is_packed ? count : size);
    for (size_t i = 0; i < (is_packed ? count : size); i++)
        truths[i] = (char)(is_packed ? bytes[i / 8] >> i % 8 & 1 : bytes[i] != 0);
    return (Bytes){truths, is_packed ? count : size};
}

/* One entry's bits. A real in hexadecimal is its bits. */
static uint64_t read_entry(Arena *arena, Bytes word, int64_t element) {
    char text[64] = {0};
    const char *end = text;
    if (word.size < sizeof text) memcpy(text, word.bytes, word.size);
    union {
        uint64_t bits;
        int64_t integer;
        double wide;
    } entry = {0};
    if (bytes_equal(word, "true") || bytes_equal(word, "false")) return *text == 't';
    if (!strncmp(text, "0x", 2)) {
        for (end = text + 2; hex_digit(*end) >= 0; end++)
            entry.bits = 16 * entry.bits + (uint64_t)hex_digit(*end);
    } else if (element == ONNX_FLOAT || element == ONNX_DOUBLE) {
        entry.wide = numbers_read(arena_trap(arena), text, &end);
        union {
            float narrow;
            uint32_t bits;
        } single = {(float)entry.wide};
        if (element == ONNX_FLOAT) entry.bits = single.bits;
    } else {
        Bytes rest = {text, strlen(text)};
        read_integer(arena, &rest, &entry.integer);
        end = rest.bytes;
    }
    if (end == text || *end) HLO_REFUSE(arena, "the number %.*s cannot be read", BYTES_TEXT(word));
    return entry.bits;
}

/* The importers hold constants as doubles. */
static void check_integers(Arena *arena, Bytes raw) {
    for (size_t at = 0; at < raw.size; at += sizeof(int64_t)) {
        int64_t number = (int64_t)protobuf_little_endian(raw.bytes + at, sizeof number);
        if (number != INT64_MAX && ((double)number >= 0x1p63 || (int64_t)(double)number != number))
            HLO_REFUSE(arena, "the integer %lld has more than 53 bits", (long long)number);
    }
}

Bytes hlo_literal(Arena *arena, Bytes literal, const HloType *type) {
    size_t width = wire_type_size(type->element);
    double count = hlo_size(type);
    Text raw = {.arena = arena};
    Bytes found;
    if (count < 0 || !literal.bytes)
        HLO_REFUSE(arena, "a constant needs a fixed shape, and its entries in the text");
    bool is_blob = literal.size >= 4 && !memcmp(literal.bytes, "\"0x", 3);
    if (count > WIRE_NUMBER_LIMIT && literal.size > 64)
        HLO_REFUSE(arena, "the model is too large: a constant has more than %d entries", WIRE_NUMBER_LIMIT);
    if (is_blob) {
        found = read_blob(arena, (Bytes){literal.bytes + 3, literal.size - 4}, type,
                          count > WIRE_NUMBER_LIMIT ? 0 : (size_t)count);
    } else {
        while (literal.size) {
            if (*literal.bytes && strchr("[], ", *literal.bytes)) {
                advance(&literal, 1);
                continue;
            }
            uint64_t bits = read_entry(arena, read_word(&literal), type->element);
            for (size_t byte = 0; byte < width; byte++)
                protobuf_put_raw(&raw, (Bytes){&(char){(char)(bits >> 8 * byte)}, 1});
        }
        found = (Bytes){raw.bytes, raw.size};
    }
    if (found.size != width && (double)found.size != count * (double)width)
        HLO_REFUSE(arena, "a constant has %zu entries, and its shape %.0f", found.size / width, count);
    if (type->element == ONNX_INT64) check_integers(arena, found);
    return found;
}
