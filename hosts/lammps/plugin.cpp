// Registers pair_style gradyn when LAMMPS loads the plugin.
#include "pair_gradyn.h"

#include "lammpsplugin.h"
#include "library.h"
#include "version.h"

using namespace LAMMPS_NS;

#ifdef MPI_STUBS
static const bool has_mpi = false;
#else
static const bool has_mpi = true;
#endif

// A class that was built on other headers than its host's would load and then misbehave. These questions go
// through LAMMPS's C interface, which holds whatever the headers.
static const char *find_mismatch(void *lmp) {
    // A development version counts as the day after its last release.
    int days_later = lammps_version(lmp) - utils::date2num(LAMMPS_VERSION);
    if (days_later != 0 && days_later != 1) return "version";
    if (has_mpi != (lammps_config_has_mpi_support() != 0)) return "choice of MPI";
    if (lammps_extract_setting(lmp, "bigint") != sizeof(bigint) ||
        lammps_extract_setting(lmp, "tagint") != sizeof(tagint))
        return "size of integers";
    return nullptr;
}

extern "C" void lammpsplugin_init(void *lmp, void *handle, void *register_style) {
    if (const char *mismatch = find_mismatch(lmp)) {
        fprintf(stderr,
                "gradyn: the plugin was built for a LAMMPS (%s) with another %s than this one. "
                "Build it again with this LAMMPS's source and settings.\n",
                LAMMPS_VERSION, mismatch);
        return;
    }
    lammpsplugin_t plugin{};
    plugin.version = LAMMPS_VERSION;
    plugin.style = "pair";
    plugin.name = "gradyn";
    plugin.info = "pair_style gradyn " GRADYN_VERSION;
    plugin.author = "the gradyn project";
    plugin.creator.v1 = [](void *host) -> void * { return new PairGradyn(static_cast<LAMMPS *>(host)); };
    plugin.handle = handle;
    reinterpret_cast<lammpsplugin_regfunc>(register_style)(&plugin, lmp);
}
