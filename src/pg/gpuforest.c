/*
 * The library's entry point. It may run in the postmaster, so nothing here touches a GPU.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "pg/catalog/catalog.h"
#include "pg/exec/budget.h"
#include "pg/exec/sending.h"
#include "pg/functions/call_site.h"
#include "pg/gpu/direct_buffers.h"
#include "pg/gpu/faults.h"
#include "pg/plan/plan.h"
#include "pg/report.h"
#include "pg/settings.h"
#include "pg/worker/client.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	gpf_report_init();
	gpf_catalog_init();
	gpf_define_settings();
	gpf_define_send_setting();
	gpf_define_direct_buffers();
	gpf_define_fault_setting();
	gpf_model_dropped_hook = gpf_client_note_dropped;
	gpf_call_site_init();
	gpf_budget_init();
	gpf_hooks_init();
	RegisterCustomScanMethods(&gpf_node_methods);
	MarkGUCPrefixReserved("gpuforest");
}
