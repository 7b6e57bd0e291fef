#include "cli/report/packing.h"

#include <assert.h>

enum estimate_form {
	FORM_EMPTY,
	FORM_WHOLE_NUMBER,
	FORM_SAMPLED,
	FORM_BURSTS
};

static enum estimate_form form_of(const struct estimate *estimate)
{
	if (estimate->tid || estimate->burst_variance != 0 || estimate->is_settled)
		return FORM_BURSTS;
	if (estimate->samples > 0 || estimate->sampled != 0 || estimate->variance != 0 || estimate->exact < 0 ||
	    estimate->exact >= 0x1p63 || (double)(uint64_t)estimate->exact != estimate->exact)
		return FORM_SAMPLED;
	return estimate->exact == 0 ? FORM_EMPTY : FORM_WHOLE_NUMBER;
}

static void pack_bursts(struct packer *packer, struct estimate *estimate)
{
	uint32_t used = 0;

	estimate->burst_variance = packer_double(packer, estimate->burst_variance);
	estimate->below = packer_double(packer, estimate->below);
	estimate->above = packer_double(packer, estimate->above);
	for (size_t i = 0; i < BURST_GROUPS; i++)
		used |= (uint32_t)(estimate->groups[i] != 0) << i;
	PACK(packer, used);
	for (size_t i = 0; i < BURST_GROUPS; i++)
		if (used >> i & 1)
			estimate->groups[i] = (float)packer_double(packer, estimate->groups[i]);
	PACK(packer, estimate->tid);
	PACK(packer, estimate->has_several_threads);
	PACK(packer, estimate->is_settled);
}

void pack_estimate(struct packer *packer, struct estimate *estimate)
{
	enum estimate_form form = packer_number(packer, form_of(estimate));

	if (form == FORM_WHOLE_NUMBER)
		estimate->exact = (double)packer_number(packer, (uint64_t)estimate->exact);
	if (form < FORM_SAMPLED)
		return;
	estimate->exact = packer_double(packer, estimate->exact);
	estimate->sampled = packer_double(packer, estimate->sampled);
	estimate->variance = packer_double(packer, estimate->variance);
	PACK(packer, estimate->samples);
	if (form == FORM_BURSTS)
		pack_bursts(packer, estimate);
}

void pack_histogram(struct packer *packer, struct histogram *histogram)
{
	if (PACK(packer, histogram->count) == 0)
		return;
	PACK(packer, histogram->sum);
	PACK(packer, histogram->min);
	PACK(packer, histogram->max);
	if (histogram->count == 1)
		return;
	size_t count = packer_number(packer, histogram->buckets.count);
	uint64_t *bucket = NULL;

	histogram->buckets.value_size = sizeof(*bucket);
	for (size_t i = 0; i < count; i++) {
		if (packer_unpacks(packer)) {
			bucket = map_put(&histogram->buckets, packer_number(packer, 0), NULL);
		} else {
			bucket = map_next(&histogram->buckets, bucket);
			packer_number(packer, map_key(bucket));
		}
		PACK(packer, *bucket);
	}
}

void pack_object(struct packer *packer, const struct model *model, const struct object **object)
{
	uint64_t id = packer_number(packer, *object ? (*object)->index + UINT64_C(1) : 0);

	*object = id ? model_object_at(model, id - 1) : NULL;
}

/* Of all but the object and the stack, which are what there can be millions of. */
static uint64_t shape_hash(const struct doing *doing)
{
	const struct cause *cause = &doing->cause;
	uint64_t hash = cause_hash(hash_mix(0, (uintptr_t)doing->thread), cause);

	hash = hash_mix(hash, (uintptr_t)doing->resource);
	hash = hash_mix(hash, (uintptr_t)doing->limit);
	hash = hash_mix(hash, (uintptr_t)doing->known);
	return hash_mix(hash,
			(uint64_t)doing->flags << 32 | cause->abi.processor << 16 | doing->action << 8 | doing->class);
}

void pack_doing(struct packer *packer, const struct model *model, struct doing *doing)
{
	const struct object *object = TAKE_PTR(doing->cause.object);
	uint32_t stack = TAKE(doing->stack, 0);
	uint64_t hash = packer_unpacks(packer) ? 0 : shape_hash(doing);

	*doing = *(const struct doing *)packer_shared(packer, hash, doing, sizeof(*doing));
	pack_object(packer, model, &object);
	doing->cause.object = object;
	doing->stack = packer_number(packer, stack);
}

void pack_ledger(struct packer *packer, struct ledger *ledger)
{
	size_t count = packer_number(packer, ledger->items.count);

	for (size_t i = 0; i < count; i++) {
		struct ledger_item item = packer_unpacks(packer) ? (struct ledger_item){0} : ledger->items.items[i];

		assert(!item.key.cause.activity && !item.key.other);
		PACK_POINTER(packer, item.key.thread);
		PACK(packer, item.key.site);
		PACK(packer, item.ns);
		PACK(packer, item.count);
		if (packer_unpacks(packer))
			ledger_add(ledger, &item.key, item.ns, item.count);
	}
}

static void pack_share(struct packer *packer, const struct model *model, struct share *share)
{
	PACK_POINTER(packer, share->other);
	PACK_POINTER(packer, share->root_other);
	PACK(packer, share->wake_stack);
	pack_doing(packer, model, &share->doing);
	pack_doing(packer, model, &share->root);
	PACK(packer, share->ns);
	if (!packer_number(packer, share->samples || share->claimed_ns || share->claimed_from))
		return;
	PACK(packer, share->samples);
	PACK(packer, share->claimed_ns);
	PACK_POINTER(packer, share->claimed_from);
}

void pack_shares(struct packer *packer, const struct model *model, struct shares *shares)
{
	uint64_t head = packer_number(packer, shares->items.count << 2 | shares->estimated << 1 | shares->is_thinned);

	shares->estimated = head & 2;
	shares->is_thinned = head & 1;
	if (!packer_unpacks(packer)) {
		MAP_FOREACH(struct share, share, &shares->items)
			pack_share(packer, model, share);
		return;
	}
	for (size_t i = 0; i < head >> 2; i++) {
		struct share share = {0};

		pack_share(packer, model, &share);
		shares_add(shares, &share);
	}
}
