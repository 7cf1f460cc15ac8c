/*
 * How batches are sized for a GPU whose speed is not known in advance.
 */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "device/timing.h"

#define NOW (1000 * GPF_SECOND)
#define BATCHES_UNDER_WAY 4
#define BATCH_ROWS 1000000
#define KERNEL_START (20 * GPF_MICROSECOND)

/* Runs the largest batch allowed, on a GPU that is so many times slower than the estimate. */
static double
run_batch(GpfTiming *timing, double estimate, double slowdown)
{
	double most = gpf_gpu_most_rows(gpf_gpu_row_allowance(timing, estimate, NOW));
	uint32_t n_rows = (uint32_t) fmin(most, BATCH_ROWS);
	double elapsed = KERNEL_START + n_rows * estimate * slowdown;

	if (gpf_should_time_gpu(timing, n_rows, NOW) &&
		gpf_gpu_time_is_telling(timing, estimate, n_rows, elapsed))
		gpf_timing_add(timing, elapsed / n_rows, NOW);
	return elapsed;
}

static void
batches_end_within_a_second_from_the_first(void **state)
{
	/* In float64: faster than estimated, an H100, an L4, a T4. */
	static const double slowdowns[] = {0.2, 1, 70, 130};

	for (size_t gpu = 0; gpu < sizeof(slowdowns) / sizeof(slowdowns[0]); gpu++)
		for (int power = 0; power < 15; power++)
		{
			double estimate = ldexp(1, power);
			double largest = KERNEL_START + BATCH_ROWS * estimate * slowdowns[gpu];
			double elapsed = 0;
			GpfTiming timing = {0};

			for (int batch = 0; batch < 4; batch++)
			{
				elapsed = run_batch(&timing, estimate, slowdowns[gpu]);
				assert_true(BATCHES_UNDER_WAY * elapsed < GPF_SECOND);
			}

			/* Nor do they stay needlessly small. */
			assert_true(elapsed >= fmin(largest, 20 * GPF_MILLISECOND));
			assert_true(fabs(gpf_timing_or(&timing, 0, NOW) / (estimate * slowdowns[gpu]) - 1) <
						0.2);
		}
}

static void
small_quick_batches_say_nothing(void **state)
{
	GpfTiming timing = {0};

	assert_false(gpf_should_time_gpu(&timing, 1, NOW));
	assert_false(gpf_gpu_time_is_telling(&timing, 3, 100, KERNEL_START));
	assert_true(gpf_gpu_time_is_telling(&timing, 3, 100, 10 * GPF_MILLISECOND));
}

static void
one_slow_batch_does_not_condemn_a_gpu(void **state)
{
	GpfTiming timing = {0};

	gpf_timing_add(&timing, 5000, NOW);
	assert_true(gpf_timing_or(&timing, 1, NOW) == 1);
	gpf_timing_add(&timing, 4, NOW);
	gpf_timing_add(&timing, 5000, NOW);
	assert_true(gpf_timing_or(&timing, 1, NOW) == 5);
}

static void
a_timing_is_refreshed_now_and_then_and_expires(void **state)
{
	GpfTiming timing = {0};

	for (int i = 0; i < 10; i++)
		gpf_timing_add(&timing, 4, NOW);
	assert_false(gpf_should_time_gpu(&timing, 8192, NOW + GPF_MILLISECOND));
	assert_true(gpf_should_time_gpu(&timing, 8192, NOW + GPF_SECOND));
	assert_true(gpf_timing_or(&timing, 1, NOW + 60 * GPF_SECOND) == 4);
	assert_true(gpf_timing_or(&timing, 1, NOW + 600 * GPF_SECOND) == 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(batches_end_within_a_second_from_the_first),
		cmocka_unit_test(small_quick_batches_say_nothing),
		cmocka_unit_test(one_slow_batch_does_not_condemn_a_gpu),
		cmocka_unit_test(a_timing_is_refreshed_now_and_then_and_expires),
	};

	return cmocka_run_group_tests_name("timing", tests, NULL, NULL);
}
