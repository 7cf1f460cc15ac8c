/*
 * The CUDA device of a build without CUDA. It never opens, so nothing else of it is called.
 */
#include "kernels.h"

static bool
open_device(int ordinal, GpfError *error)
{
	gpf_set_error(error, GPF_NO_DEVICE,
				  "Install the CUDA toolkit, then build and install gpuforest again.",
				  "gpuforest was built without CUDA");
	return false;
}

static int
list_devices(GpfDeviceInfo *devices, int most, GpfError *error)
{
	open_device(0, error);
	return 0;
}

static void
inject_fault(GpfFault fault)
{
}

const GpfDevice gpf_cuda_device = {
	.list = list_devices,
	.open = open_device,
	.inject = inject_fault,
};

const char *
gpf_cuda_kernel_name(const GpfProgram *program)
{
	return "";
}
