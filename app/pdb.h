/* Reads the Protein Data Bank's format, a model at a time. */
#ifndef APP_PDB_H
#define APP_PDB_H

#include "reader.h"

/* These are the parts of a Format. */
bool pdb_matches(Lines *lines);
ReadResult pdb_read(Reader *reader);

#endif
