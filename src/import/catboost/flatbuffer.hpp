/*
 * Reads a FlatBuffer without generated code: a field is asked for by its position in its table, and
 * goes through the library's verifier as it is read.
 */
#ifndef GPF_FLATBUFFER_HPP
#define GPF_FLATBUFFER_HPP

#include <vector>

#include <flatbuffers/flatbuffers.h>

#include "import/transcript.hpp"

namespace gpf
{

class FlatBuffer
{
public:
	/* An absent table has no fields, and an absent field is empty or has its default. */
	class Table
	{
	public:
		Table(FlatBuffer *owner, const flatbuffers::Table *start) : buffer(owner), table(start)
		{
			require(table == nullptr ||
					(table->VerifyTableStart(buffer->verifier) && buffer->verifier.EndTable()));
		}

		template <typename Number>
		Number number(int field, Number otherwise = 0) const
		{
			const uint8_t *address = table != nullptr ? table->GetAddressOf(slot(field)) : nullptr;

			if (address == nullptr)
				return otherwise;
			require(buffer->verifier.Verify<Number>(address - buffer->bytes.data()));
			return flatbuffers::ReadScalar<Number>(address);
		}

		std::string_view string(int field) const
		{
			const auto *text = pointer<flatbuffers::String>(field);

			require(buffer->verifier.VerifyString(text));
			return text != nullptr ? std::string_view(text->c_str(), text->size()) : "";
		}

		/* A vector of numbers or of structs. */
		template <typename Item>
		Items<Item> items(int field) const
		{
			const auto *list = vector<Item>(field);

			if (list == nullptr)
				return {};
			return {reinterpret_cast<const char *>(list->Data()), list->size()};
		}

		Table child(int field) const
		{
			return {buffer, pointer<flatbuffers::Table>(field)};
		}

		/* A vector of tables. */
		std::vector<Table> children(int field) const
		{
			const auto *list = vector<flatbuffers::Offset<flatbuffers::Table>>(field);
			std::vector<Table> tables;

			for (flatbuffers::uoffset_t i = 0; list != nullptr && i < list->size(); i++)
				tables.emplace_back(buffer, list->Get(i));
			return tables;
		}

	private:
		static flatbuffers::voffset_t slot(int field)
		{
			return flatbuffers::FieldIndexToOffset(field);
		}

		template <typename Target>
		const Target *pointer(int field) const
		{
			if (table == nullptr)
				return nullptr;
			require(table->VerifyOffset(buffer->verifier, slot(field)));
			return table->GetPointer<const Target *>(slot(field));
		}

		template <typename Item>
		const flatbuffers::Vector<Item> *vector(int field) const
		{
			const auto *list = pointer<flatbuffers::Vector<Item>>(field);

			require(buffer->verifier.VerifyVector(list));
			return list;
		}

		FlatBuffer *buffer;
		const flatbuffers::Table *table;
	};

	/* Takes a copy, since the library needs the bytes aligned. */
	explicit FlatBuffer(std::string_view content)
		: bytes(content.begin(), content.end()),
		  verifier(bytes.data(), bytes.size(), /* depth */ 1, /* tables */ UINT32_MAX)
	{
	}

	Table root()
	{
		require(verifier.VerifyOffset(0) != 0);
		return {this, flatbuffers::GetRoot<flatbuffers::Table>(bytes.data())};
	}

private:
	static void require(bool is_sound)
	{
		if (!is_sound)
			refuse(GPF_BAD_FILE, GPF_HINT_DAMAGED, "the file fails FlatBuffers' verification");
	}

	std::vector<uint8_t> bytes;
	flatbuffers::Verifier verifier;
};

} // namespace gpf

#endif
