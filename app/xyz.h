/* Reads and writes XYZ and extended XYZ, a frame at a time. */
#ifndef APP_XYZ_H
#define APP_XYZ_H

#include "frame.h"
#include "lines.h"

/* Replaces the content of `frame`. A failure names the file, the line and the cause. */
ReadResult xyz_read(Lines *lines, Frame *frame, Failure *failure);

/* Writes extended XYZ. `result` may be NULL; if not, it has energies and forces, and takes the place of
 * any results that the frame came with. The caller checks the stream for errors. */
void xyz_write(FILE *stream, const Frame *frame, const gradyn_result *result);

#endif
