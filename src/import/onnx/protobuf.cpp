/*
 * Puts protozero behind a C interface, with its exceptions turned into statuses.
 */
#include "import/onnx/protobuf.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>

namespace
{

template <typename Work>
GpfWireStatus
guarded(Work work)
{
	try
	{
		work();
		return GPF_WIRE_OK;
	}
	catch (const protozero::end_of_buffer_exception &)
	{
		return GPF_WIRE_CUT;
	}
	catch (const protozero::exception &)
	{
		return GPF_WIRE_MALFORMED;
	}
}

GpfSpan
take_value(protozero::pbf_reader &reader)
{
	if (reader.wire_type() == protozero::pbf_wire_type::length_delimited)
	{
		protozero::data_view view = reader.get_view();

		return {view.data(), view.size()};
	}

	protozero::data_view rest = reader.data();

	reader.skip();
	return {rest.data(), rest.size() - reader.length()};
}

} // namespace

GpfWireStatus
gpf_wire_field(GpfSpan *message, GpfWireField *field)
{
	return guarded(
		[&]
		{
			protozero::pbf_reader reader(message->start, message->length);

			reader.next();
			field->number = reader.tag();
			field->bytes = take_value(reader);
			*message = {reader.data().data(), reader.length()};
		});
}

GpfWireStatus
gpf_wire_varint(GpfSpan *packed, int64_t *value)
{
	return guarded(
		[&]
		{
			const char *end = packed->start + packed->length;

			*value = static_cast<int64_t>(protozero::decode_varint(&packed->start, end));
			packed->length = end - packed->start;
		});
}
