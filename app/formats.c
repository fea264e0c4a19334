/* Tells file formats apart by name and by content. */
#include "formats.h"

#include "number.h"
#include "xyz.h"

#include <string.h>

/* Takes one line, even an empty one, off `rest`. */
static Span take_line(Span *rest) {
    const char *end = rest->start + rest->size, *stop = memchr(rest->start, '\n', rest->size);
    Span line = span_between(rest->start, stop ? stop : end);
    *rest = span_between(stop ? stop + 1 : end, end);
    return line;
}

static size_t leading_numbers(Span line) {
    size_t count = 0;
    double number;
    for (Span field; span_next_field(&line, " \t\r", &field) && number_parse_real(field, &number);) count++;
    return count;
}

/* Only XYZ begins with a lone number, so other formats' words in its comment line mean nothing. */
static bool has_line(Span head, const char *prefix) {
    Span first;
    for (Span rest = head; span_next_field(&rest, "\r\n", &first);) {
        if (span_starts_with(first, "\xEF\xBB\xBF")) first = (Span){first.start + 3, first.size - 3};
        if (number_is_integer(span_trim(first))) return false;
        if (span_starts_with(span_trim(first), prefix)) return true;
    }
    return false;
}

static bool is_poscar(Span head) {
    take_line(&head);
    size_t scales = leading_numbers(take_line(&head));
    bool matches = scales == 1 || scales == 3;
    for (int row = 0; row < 3; row++) matches = matches && leading_numbers(take_line(&head)) == 3;
    return matches;
}

static bool is_cif(Span head) { return has_line(head, "_cell_length") || has_line(head, "data_"); }

static bool is_pdb(Span head) {
    return has_line(head, "ATOM  ") || has_line(head, "HETATM") || has_line(head, "CRYST1");
}

static bool is_lammps_data(Span head) { return memmem(head.start, head.size, "xlo xhi", 7) != NULL; }

static bool is_lammps_dump(Span head) { return span_starts_with(head, "ITEM:"); }

static bool is_gzip(Span head) { return span_starts_with(head, "\x1F\x8B"); }

static bool is_archive(Span head) {
    return span_starts_with(head, "BZh") || span_starts_with(head, "\3757zXZ") ||
           span_starts_with(head, "\x28\xB5\x2F\xFD") || span_starts_with(head, "PK\3\4");
}

/* The first is the default. */
static const Format formats[] = {
    {"an XYZ file", "xyz extxyz", "", NULL, xyz_read, xyz_write},
    {"a gzip file", "gz", "", is_gzip, NULL, NULL},
    {"a compressed file", "bz2 xz zst zip", "", is_archive, NULL, NULL},
    {"a LAMMPS dump", "lammpstrj dump", "", is_lammps_dump, NULL, NULL},
    {"a LAMMPS data file", "data lmp lammps lammps-data", "", is_lammps_data, NULL, NULL},
    {"a POSCAR file", "vasp poscar", "POSCAR CONTCAR XDATCAR", is_poscar, NULL, NULL},
    {"a CIF file", "cif mmcif", "", is_cif, NULL, NULL},
    {"a PDB file", "pdb ent", "", is_pdb, NULL, NULL},
    {"an ONNX model", "onnx", "", NULL, NULL, NULL},
    {"a JSON file", "json jsonl", "", NULL, NULL, NULL},
    {"another program's format",
     "traj db xsf gro xtc trr dcd mol mol2 sdf cube cell gen cfg res nc h5 npz csv", "", NULL, NULL, NULL},
};

static bool lists(const char *list, const char *word) {
    Span rest = span_of(list);
    for (Span item; span_next_field(&rest, " ", &item);)
        if (span_equals_any_case(item, word)) return true;
    return false;
}

const Format *format_by_name(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (dot ? lists(formats[i].extensions, dot + 1) : lists(formats[i].names, name)) return &formats[i];
    return &formats[0];
}

const Format *format_by_content(Span head) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i].matches && formats[i].matches(head)) return &formats[i];
    return &formats[0];
}
