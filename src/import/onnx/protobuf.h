/*
 * The Protocol Buffers wire format, a field at a time. Nothing here jumps or throws.
 */
#ifndef GPF_PROTOBUF_H
#define GPF_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "import/span.h"

typedef enum GpfWireStatus
{
	GPF_WIRE_OK,
	GPF_WIRE_CUT,
	GPF_WIRE_MALFORMED
} GpfWireStatus;

/* A varint's bytes are its own encoding, so a lone number reads as a packed list of one. */
typedef struct GpfWireField
{
	uint32_t number;
	GpfSpan bytes;
} GpfWireField;

/* Each takes one thing off the front of its input, which must not be empty. */
GpfWireStatus gpf_wire_field(GpfSpan *message, GpfWireField *field);
GpfWireStatus gpf_wire_varint(GpfSpan *packed, int64_t *value);

#ifdef __cplusplus
}
#endif

#endif
