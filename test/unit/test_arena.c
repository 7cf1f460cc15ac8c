/*
 * Arenas, and the errors that they rely on.
 */
#include <string.h>

#include "base/utf8.h"
#include "importing.h"

static void
arrays_keep_their_items_as_they_grow_and_move(void **state)
{
	GpfArena first = {0};
	size_t room = 0;
	int *items = gpf_grow(&first, NULL, &room, 1, sizeof(int));
	const char *text = gpf_copy_text(&first, "forest", 3);
	void *passing = gpf_alloc(&first, 1000, 1);
	GpfArena moved = first;

	for (int i = 0; i < 100000; i++)
	{
		items = gpf_grow(&moved, items, &room, i + 1, sizeof(int));
		items[i] = i;
	}
	gpf_release(&moved, passing);
	assert_int_equal(items[0] + items[77777], 77777);
	assert_int_equal((uintptr_t) items % _Alignof(max_align_t), 0);
	assert_string_equal(text, "for");
	assert_in_range(moved.bytes, 100000 * sizeof(int), 200000 * sizeof(int));

	gpf_resize(&moved, items, 10, sizeof(int));
	assert_in_range(moved.bytes, 40, 200);
	gpf_arena_free(&moved);
	assert_int_equal(moved.bytes, 0);
}

static void
allocate_too_much(void *arena)
{
	gpf_alloc(arena, SIZE_MAX / 8 + 2, 8);
}

static void
a_size_that_overflows_is_out_of_memory(void **state)
{
	GpfArena arena = {0};
	GpfError error;

	assert_false(gpf_try(allocate_too_much, &arena, &error));
	assert_int_equal(error.code, GPF_NO_MEMORY);
}

static void
fail_after_an_inner_failure(void *arena)
{
	GpfError inner;

	if (!gpf_try(allocate_too_much, arena, &inner))
		gpf_fail(GPF_BAD_FILE, "A hint.", "after %s", inner.message);
}

static void
a_failure_reaches_the_nearest_try(void **state)
{
	GpfArena arena = {0};
	GpfError error;

	assert_false(gpf_try(fail_after_an_inner_failure, &arena, &error));
	assert_int_equal(error.code, GPF_BAD_FILE);
	assert_string_equal(error.message, "after out of memory");
	assert_string_equal(error.hint, "A hint.");
}

static void
a_long_message_is_cut_between_characters(void **state)
{
	char name[901] = "";
	GpfError error;

	for (int i = 0; i < 900; i++)
		name[i] = "日"[i % 3];
	for (int padding = 1; padding <= 3; padding++)
	{
		gpf_set_error(&error, GPF_BAD_FILE, "", "%*s%s", padding, "", name);
		assert_true(gpf_is_utf8(error.message));
		assert_string_equal(error.message + strlen(error.message) - 3, "...");
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arrays_keep_their_items_as_they_grow_and_move),
		cmocka_unit_test(a_size_that_overflows_is_out_of_memory),
		cmocka_unit_test(a_failure_reaches_the_nearest_try),
		cmocka_unit_test(a_long_message_is_cut_between_characters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
