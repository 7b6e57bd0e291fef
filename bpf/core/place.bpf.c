#include "bpf/core/place.h"

__noinline __u64 recipe_address(const struct address_recipe *recipe, __u64 bias)
{
	if (!recipe)
		return 0;
	__u64 sum = register_value(recipe->base) + register_value(recipe->index) * recipe->scale + recipe->displacement;

	if (recipe->is_32bit)
		sum = (__u32)sum;
	if (recipe->origin == ORIGIN_THREAD_POINTER)
		return sum + thread_pointer(bpf_get_current_task_btf());
	if (recipe->origin == ORIGIN_SECOND_THREAD_POINTER)
		return sum + second_thread_pointer(bpf_get_current_task_btf());
	return recipe->origin == ORIGIN_IMAGE ? sum + bias : sum;
}
