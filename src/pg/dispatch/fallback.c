/*
 * Reports a GPU's failures, and remembers them for a while.
 */
#include "postgres.h"

#include "pg/dispatch/fallback.h"
#include "pg/report.h"

/* How long auto leaves the GPU alone after a failure. */
#define RETRY_DELAY (5 * GPF_SECOND)

/* How long the same failure is not worth logging again. */
#define RELOG_DELAY (600 * GPF_SECOND)

static double retry_at;
static char logged[sizeof(((GpfError *) NULL)->message)];

bool
gpf_gpu_failed_lately(void)
{
	return retry_at > 0 && gpf_now() < retry_at;
}

void
gpf_gpu_failed(GpfWorkload *workload, const GpfError *error)
{
	if (error->code == GPF_CANCELLED || error->code == GPF_CORRUPT)
		gpf_raise(error);
	if (gpf_device_setting == GPF_DEVICE_GPU)
		ereport(ERROR, errcode(gpf_sqlstate(error->code)),
				errmsg("could not score on the GPU: %s", gpf_message_text(error->message)),
				errhint("%s%sWith gpuforest.device set to auto, the CPU would take over.",
						gpf_message_text(error->hint), error->hint[0] != '\0' ? " " : ""));

	bool repeated = workload->gave_up ||
					(strcmp(logged, error->message) == 0 && gpf_now() < retry_at + RELOG_DELAY);

	workload->gave_up = true;
	retry_at = gpf_now() + RETRY_DELAY;
	if (repeated)
		return;
	strlcpy(logged, error->message, sizeof(logged));
	if (gpf_first_to_report())
		ereport(LOG, errmsg("gpuforest is scoring on the CPU: %s", gpf_message_text(logged)),
				error->hint[0] != '\0' ? errhint("%s", gpf_message_text(error->hint)) : 0,
				errhidestmt(true));
}

void
gpf_direct_reading_failed(const GpfError *error)
{
	static bool is_logged;

	if (!is_logged && gpf_first_to_report())
		ereport(
			LOG,
			errmsg("gpuforest is copying pages for the GPU: %s", gpf_message_text(error->message)),
			errhidestmt(true));
	is_logged = true;
}

void
gpf_forget_failures(void)
{
	GpfError error;

	retry_at = 0;
	logged[0] = '\0';
	if (gpf_shared_attach(&error))
		gpf_forget_trouble(gpf_chosen_gpu());
}
