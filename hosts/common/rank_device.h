/* Shares a machine's GPUs among its ranks. It is C, and C++ too. */
#ifndef HOSTS_RANK_DEVICE_H
#define HOSTS_RANK_DEVICE_H

#include "gradyn.h"

#include <stdio.h>
#include <string.h>

enum { RANK_DEVICE_SIZE = 64 };

typedef struct {
    const char *kind;
    unsigned seen, wanted; /* Available devices of that kind, counted from 0. */
    char *name;
} RankDeviceSearch;

static inline void rank_device_visit(void *context, const gradyn_device_info *info) {
    RankDeviceSearch *search = (RankDeviceSearch *)context;
    size_t length = strlen(search->kind);
    if (!info->available || strncmp(info->device, search->kind, length) != 0 || info->device[length] != ':')
        return;
    if (search->seen++ == search->wanted) snprintf(search->name, RANK_DEVICE_SIZE, "%s", info->device);
}

/* For a kind of GPU, such as "cuda", returns the device whose turn it is, as written in `name`. Anything
 * else, and a kind with no device, is returned as it is, so that loading a model says what is wrong with it.
 */
static inline const char *rank_device(const char *asked, unsigned local_rank, char name[RANK_DEVICE_SIZE]) {
    if (strcmp(asked, "cpu") == 0 || strchr(asked, ':')) return asked;
    RankDeviceSearch all = {asked, 0, 0, name};
    if (gradyn_list_devices(rank_device_visit, &all, NULL) != GRADYN_OK || !all.seen) return asked;
    RankDeviceSearch own = {asked, 0, local_rank % all.seen, name};
    return gradyn_list_devices(rank_device_visit, &own, NULL) == GRADYN_OK ? name : asked;
}

#endif
