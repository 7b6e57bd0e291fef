/* The parts that the rows of reports are made of, for a row_type's `pack`. Each works both ways. */
#pragma once

#include "cli/model/histogram.h"
#include "cli/model/row_store.h"
#include "cli/model/shares.h"
#include "cli/report/estimate.h"
#include "cli/report/ledger.h"

void pack_estimate(struct packer *packer, struct estimate *estimate);
void pack_histogram(struct packer *packer, struct histogram *histogram);
void pack_object(struct packer *packer, const struct model *model, const struct object **object);
void pack_doing(struct packer *packer, const struct model *model, struct doing *doing);
/* Its keys must have no cause. */
void pack_ledger(struct packer *packer, struct ledger *ledger);
void pack_shares(struct packer *packer, const struct model *model, struct shares *shares);
