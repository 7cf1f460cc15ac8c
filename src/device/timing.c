/*
 * The rules for believing a time.
 */
#include "device/timing.h"

#include <math.h>

#define LIFETIME (300 * GPF_SECOND)
#define ENOUGH_SAMPLES 3
#define RESAMPLE_INTERVAL (50 * GPF_MILLISECOND)

/* A warp. Kernels take as long for fewer rows. */
#define FEWEST_ROWS 32

/* A batch is telling if it has this many rows, or takes this long, or was expected to. */
#define TELLING_ROWS 2048
#define TELLING_TIME (0.5 * GPF_MILLISECOND)

/* A cancel waits for up to four batches. */
#define LONGEST_BATCH (50 * GPF_MILLISECOND)

/*
 * An untimed batch is then 1 ms by the estimate. In float64 a T4 has 1/130 of an H100's rate, so
 * four of them still end within a second there.
 */
#define UNTIMED_SLOWDOWN 50

static int
recent_samples(const GpfTiming *timing, double now)
{
	return now - timing->measured_at < LIFETIME ? timing->samples : 0;
}

void
gpf_timing_add(GpfTiming *timing, double sample, double now)
{
	int samples = recent_samples(timing, now);

	if (samples > 0 && sample > timing->value)
		sample = fmin((sample + 3 * timing->value) / 4, 1.25 * timing->value);
	*timing = (GpfTiming){sample, now, samples + (samples < ENOUGH_SAMPLES)};
}

double
gpf_timing_or(const GpfTiming *timing, double fallback, double now)
{
	return recent_samples(timing, now) == ENOUGH_SAMPLES ? timing->value : fallback;
}

bool
gpf_should_time_gpu(const GpfTiming *timing, uint32_t n_rows, double now)
{
	return n_rows >= FEWEST_ROWS &&
		   (timing->samples < ENOUGH_SAMPLES || now - timing->measured_at >= RESAMPLE_INTERVAL);
}

bool
gpf_gpu_time_is_telling(const GpfTiming *timing, double estimate, uint32_t n_rows, double elapsed)
{
	double expected = n_rows * fmax(estimate, timing->value);

	return n_rows >= TELLING_ROWS || fmax(elapsed, expected) >= TELLING_TIME;
}

/* One sample is enough here, since one that is too high only makes the next batch smaller. */
double
gpf_gpu_row_allowance(const GpfTiming *timing, double estimate, double now)
{
	return recent_samples(timing, now) > 0 ? timing->value : UNTIMED_SLOWDOWN * estimate;
}

double
gpf_gpu_most_rows(double row_allowance)
{
	return fmax(FEWEST_ROWS, floor(LONGEST_BATCH / row_allowance));
}
