// Moves the rows of one of gradyn's atom values to and from LAMMPS's message buffers.
#ifndef HOSTS_LAMMPS_EXCHANGE_H
#define HOSTS_LAMMPS_EXCHANGE_H

#include <algorithm>
#include <cstring>

// Messages are arrays of doubles, and a float32 row travels as its bytes, two values to a double.
// `atom(k)` is LAMMPS's index of a message's k-th atom.
struct Exchange {
    void *values;
    size_t width;
    bool is_double;
    bool maximum;      // In collect: keep the larger value instead of the sum.
    const int *rows;   // By LAMMPS's index. Negative for an atom that the model does not see.
    const int *firsts; // By row: the first of the images that share it. Only that one receives and adds.

    size_t bytes() const { return width * (is_double ? sizeof(double) : sizeof(float)); }
    size_t stride() const { return (bytes() + sizeof(double) - 1) / sizeof(double); }
    void *row(int atom) const { return static_cast<char *>(values) + bytes() * rows[atom]; }
    bool is_first(int atom) const { return rows[atom] >= 0 && firsts[rows[atom]] == atom; }

    // Returns the message's length in doubles. Later images send zeros, unless the row may be repeated.
    template <class Atom> int pack(int count, Atom atom, bool repeats, double *message) const {
        for (int k = 0; k < count; k++, message += stride()) {
            if (repeats ? rows[atom(k)] >= 0 : is_first(atom(k)))
                std::memcpy(message, row(atom(k)), bytes());
            else
                std::memset(message, 0, bytes());
        }
        return static_cast<int>(count * stride());
    }

    void assign(int count, int first, const double *message) const {
        for (int atom = first; atom < first + count; atom++, message += stride())
            if (is_first(atom)) std::memcpy(row(atom), message, bytes());
    }

    void collect(int count, const int *atoms, const double *message) const {
        for (int k = 0; k < count; k++, message += stride()) {
            if (rows[atoms[k]] < 0) continue;
            if (is_double)
                merge(static_cast<double *>(row(atoms[k])), message);
            else
                merge(static_cast<float *>(row(atoms[k])), message);
        }
    }

    template <class Real> void merge(Real *own, const void *incoming) const {
        for (size_t lane = 0; lane < width; lane++) {
            Real other;
            std::memcpy(&other, static_cast<const char *>(incoming) + lane * sizeof other, sizeof other);
            own[lane] = maximum ? std::max(own[lane], other) : own[lane] + other;
        }
    }
};

#endif
