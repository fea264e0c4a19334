/* Splits a file into lines and brings them to one encoding. */
#include "lines.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NO_MORE = -1, LONGEST_LINE = 64 << 20 };

static ssize_t read_some(const Lines *lines, void *bytes, size_t size) {
    struct pollfd source = {.fd = lines->descriptor, .events = POLLIN};
    if (lines->before_waiting && !lines->is_regular && poll(&source, 1, 0) <= 0 &&
        !lines->before_waiting(lines->context)) {
        errno = ECANCELED;
        return -1;
    }
    return read(lines->descriptor, bytes, size);
}

/* Tries to have `wanted` unread bytes at hand. Unlike fread, it does not wait for a pipe to fill a block. */
static bool fill(Lines *lines, size_t wanted) {
    while (lines->filled - lines->at < wanted && !lines->ended) {
        lines->filled -= lines->at;
        memmove(lines->block, lines->block + lines->at, lines->filled);
        lines->at = 0;
        unsigned char *fresh = lines->block + lines->filled;
        ssize_t count = read_some(lines, fresh, sizeof lines->block - lines->filled);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) {
            lines->error = count < 0 ? errno : 0;
            lines->ended = true;
            break;
        }
        size_t room = sizeof lines->head - lines->head_size;
        size_t kept = (size_t)count < room ? (size_t)count : room;
        memcpy(lines->head + lines->head_size, fresh, kept);
        lines->head_size += kept;
        lines->filled += (size_t)count;
    }
    return lines->filled - lines->at >= wanted;
}

static void detect_encoding(Lines *lines) {
    if (!fill(lines, 2)) return;
    const unsigned char *bytes = lines->block;
    bool printable[2] = {bytes[0] >= ' ' && bytes[0] < 0x7F, bytes[1] >= ' ' && bytes[1] < 0x7F};
    if ((bytes[0] == 0xFF && bytes[1] == 0xFE) || (printable[0] && !bytes[1]))
        lines->encoding = ENCODING_UTF16_LITTLE;
    if ((bytes[0] == 0xFE && bytes[1] == 0xFF) || (!bytes[0] && printable[1]))
        lines->encoding = ENCODING_UTF16_BIG;
}

static size_t unit_size(const Lines *lines) { return lines->encoding == ENCODING_UTF8 ? 1 : 2; }

/* The next byte, or in UTF-16 the next 16 bits. */
static int peek(Lines *lines) {
    if (!fill(lines, unit_size(lines))) return NO_MORE;
    const unsigned char *bytes = lines->block + lines->at;
    if (lines->encoding == ENCODING_UTF8) return bytes[0];
    return lines->encoding == ENCODING_UTF16_LITTLE ? bytes[0] | bytes[1] << 8 : bytes[1] | bytes[0] << 8;
}

static bool take(Lines *lines, int unit) {
    if (peek(lines) != unit) return false;
    lines->at += unit_size(lines);
    return true;
}

static void append_character(Buffer *buffer, uint32_t code) {
    char bytes[4];
    buffer_append(buffer, bytes, span_encode(code, bytes));
}

static void append_utf16(Lines *lines, int unit) {
    int low = unit >= 0xD800 && unit < 0xDC00 ? peek(lines) : NO_MORE;
    if (low >= 0xDC00 && low < 0xE000 && take(lines, low))
        unit = 0x10000 + ((unit - 0xD800) << 10) + (low - 0xDC00);
    else if (unit >= 0xD800 && unit < 0xE000)
        unit = 0xFFFD;
    append_character(&lines->raw, (uint32_t)unit);
}

/* Converting line endings twice leaves CR CR LF, which is one ending; without the LF each CR is one. */
static void finish_carriage_return(Lines *lines) {
    size_t more = 0;
    while (take(lines, '\r')) more++;
    lines->blank_lines_owed = take(lines, '\n') ? 0 : more;
}

static bool is_printable_ascii(unsigned char byte) { return byte >= ' ' && byte < 0x7F; }

/* Gathers one line in `raw` and says whether it is all printable ASCII. Returns the unit that ended it. */
static int gather(Lines *lines, bool *plain) {
    while (lines->raw.size <= LONGEST_LINE && !lines->raw.failed) {
        if (lines->encoding == ENCODING_UTF8) {
            size_t start = lines->at;
            while (lines->at < lines->filled && is_printable_ascii(lines->block[lines->at])) lines->at++;
            buffer_append(&lines->raw, lines->block + start, lines->at - start);
        }
        int unit = peek(lines);
        if (unit == NO_MORE) return unit;
        lines->at += unit_size(lines);
        if (unit == '\r') finish_carriage_return(lines);
        if (unit == '\r' || unit == '\n' || unit == 0) return unit;
        *plain = false;
        if (lines->encoding == ENCODING_UTF8)
            buffer_append_byte(&lines->raw, (char)unit);
        else
            append_utf16(lines, unit);
    }
    return NO_MORE;
}

static bool is_space(uint32_t code) {
    const uint32_t dos_end_of_file = 0x1A;
    return code == '\v' || code == '\f' || code == dos_end_of_file || code == 0xA0 ||
           (code >= 0x2000 && code <= 0x200A) || code == 0x202F || code == 0x3000;
}

/* A byte that is not UTF-8 is taken as Latin-1, so that what is written from it can be read again. */
static void clean_up(Span rest, Buffer *clean) {
    while (rest.size) {
        uint32_t code;
        size_t size = span_decode(rest, &code);
        if (!size) code = (unsigned char)rest.start[size++];
        rest = (Span){rest.start + size, rest.size - size};
        if (code == 0xFEFF || code == 0x200B) continue;
        append_character(clean, is_space(code) ? ' ' : code == 0x2212 ? '-' : code);
    }
}

static ReadResult refuse(const Lines *lines, Failure *failure, const char *cause) {
    failure_set(failure, STATUS_FAILED, "%s, line %zu: %s", lines->name, lines->number, cause);
    return READ_FAILED;
}

ReadResult lines_next(Lines *lines, Failure *failure) {
    if (lines->held) {
        lines->held = false;
        return READ_OK;
    }
    buffer_clear(&lines->raw);
    buffer_clear(&lines->clean);
    bool plain = true;
    int ending = '\r';
    if (lines->blank_lines_owed)
        lines->blank_lines_owed--;
    else
        ending = gather(lines, &plain);
    lines->line = span_of("");
    if (ending == NO_MORE && !lines->raw.size && !lines->error && !lines->raw.failed) return READ_END;
    lines->number++;
    lines->terminated = ending != NO_MORE;
    if (lines->error) return refuse(lines, failure, strerror(lines->error));
    if (ending == 0) return refuse(lines, failure, "a NUL byte: the file is damaged or is not text");
    if (lines->raw.size > LONGEST_LINE) return refuse(lines, failure, "the line is longer than 64 MB");
    if (!plain) clean_up((Span){buffer_text(&lines->raw), lines->raw.size}, &lines->clean);
    if (lines->raw.failed || lines->clean.failed) return refuse(lines, failure, "out of memory");
    const Buffer *chosen = plain ? &lines->raw : &lines->clean;
    lines->line = (Span){buffer_text(chosen), chosen->size};
    return READ_OK;
}

void lines_hold(Lines *lines) { lines->held = true; }

bool lines_has_more_waiting(const Lines *lines, char remark) {
    unsigned char first = 0; /* Of the line, after its blanks. */
    for (size_t i = lines->at; i < lines->filled; i++) {
        unsigned char byte = lines->block[i];
        if (!first && byte > ' ') first = byte;
        if (byte != '\n' && byte != '\r') continue;
        if (first && first != (unsigned char)remark) return true;
        first = 0;
    }
    return false;
}

Span lines_head(const Lines *lines) { return (Span){lines->head, lines->head_size}; }

bool lines_open(Lines *lines, const char *path, Failure *failure) {
    bool standard = strcmp(path, "-") == 0;
    *lines = (Lines){.name = standard ? "standard input" : path};
    lines->descriptor = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (lines->descriptor < 0 || fstat(lines->descriptor, &status) != 0)
        return FAIL(failure, "cannot read %s: %s", lines->name, strerror(errno));
    if (S_ISDIR(status.st_mode)) return FAIL(failure, "cannot read %s: it is a folder", lines->name);
    lines->origin = lseek(lines->descriptor, 0, SEEK_CUR);
    lines->is_regular = S_ISREG(status.st_mode) && lines->origin >= 0;
    detect_encoding(lines);
    return true;
}

bool lines_rewind(Lines *lines, Failure *failure) {
    if (lseek(lines->descriptor, lines->origin, SEEK_SET) < 0)
        return FAIL(failure, "cannot read %s again: %s", lines->name, strerror(errno));
    lines->number = lines->at = lines->filled = lines->head_size = lines->blank_lines_owed = 0;
    lines->held = lines->ended = false;
    return true;
}

void lines_close(Lines *lines) {
    if (lines->name && lines->descriptor >= 0) close(lines->descriptor);
    lines->descriptor = -1;
    buffer_free(&lines->raw);
    buffer_free(&lines->clean);
}
