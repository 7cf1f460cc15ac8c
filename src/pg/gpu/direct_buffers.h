/*
 * gpuforest.direct_buffers: lets this process's GPU read pages where they lie in shared buffers.
 */
#ifndef GPF_DIRECT_BUFFERS_H
#define GPF_DIRECT_BUFFERS_H

#include "device/device.h"

extern bool gpf_direct_buffers;

void gpf_define_direct_buffers(void);

/*
 * These go around the time that a device has a batch, if the first succeeds. It exposes the batch's
 * pages to the device. Neither does anything unless the pages are in place.
 */
bool gpf_begin_direct_reading(const GpfDevice *device, const GpfPages *pages, GpfError *error);
void gpf_end_direct_reading(const GpfPages *pages);

#endif
