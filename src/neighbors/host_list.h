/* Pair lists that a host supplies. */
#ifndef NEIGHBORS_HOST_LIST_H
#define NEIGHBORS_HOST_LIST_H

#include "neighbors/pair_store.h"

/* Checks `list`, and copies its pairs within the cutoff into `store`, sorted stably by centre. */
gradyn_status host_list_adopt(const gradyn_pair_list *list, const PairSetting *setting, PairStore *store,
                              Pairs *pairs, gradyn_error *error);

#endif
