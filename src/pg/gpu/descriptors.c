/*
 * How many descriptors the driver takes depends on its version and on the number of GPUs, so they
 * are counted.
 */
#include "postgres.h"

#include <dirent.h>

#include "storage/fd.h"

#include "pg/gpu/descriptors.h"

/* A context has 33 on a host with one H100. */
#define EXPECTED 48

static int reserved;
static int reserved_before;
static int open_before;

/* Give or take a constant. The driver cannot start without /proc either. */
static int
count_open(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	if (!directory)
		return 0;
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static void
reserve_exactly(int count)
{
	for (; reserved < count; reserved++)
		ReserveExternalFD();
	for (; reserved > count; reserved--)
		ReleaseExternalFD();
}

bool
gpf_can_spare_descriptors(void)
{
	int before = reserved;

	while (reserved < EXPECTED && AcquireExternalFD())
		reserved++;

	bool enough = reserved >= EXPECTED;

	reserve_exactly(before);
	return enough;
}

void
gpf_expect_descriptors(void)
{
	reserved_before = reserved;
	reserve_exactly(reserved + EXPECTED);
	open_before = count_open();
}

void
gpf_reserve_new_descriptors(void)
{
	int held = reserved_before + count_open() - open_before;

	reserve_exactly(Max(held, 0));
}
