/* Reads Crystallographic Information Files, a data block at a time. */
#ifndef APP_CIF_H
#define APP_CIF_H

#include "reader.h"

/* These are the parts of a Format. */
bool cif_matches(Lines *lines);
ReadResult cif_read(Reader *reader);

#endif
