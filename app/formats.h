/* Lists the file formats that gradyn recognises, with the readers and writers that it has for them. */
#ifndef APP_FORMATS_H
#define APP_FORMATS_H

#include "frame.h"
#include "lines.h"

typedef struct {
    const char *description; /* With its article: "a CIF file". */
    const char *extensions;  /* Separated by blanks. */
    const char *names;       /* Whole file names, separated by blanks. */
    bool (*matches)(Span head);
    ReadResult (*read)(Lines *lines, Frame *frame, Failure *failure);
    void (*write)(FILE *stream, const Frame *frame, const gradyn_result *result);
} Format;

/* Both give extended XYZ where nothing points elsewhere. */
const Format *format_by_name(const char *path);
const Format *format_by_content(Span head);

#endif
