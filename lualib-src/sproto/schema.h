// A compiled schema, checked and laid out for the codec. It never changes, so any thread may use it. Free of Lua.
#ifndef SPROTO_SCHEMA_H
#define SPROTO_SCHEMA_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Scripts hold schemas and types as bare pointers. Each begins with its mark, so that a mix-up is caught.
enum sproto_mark { SPROTO_SCHEMA_MARK = 0x53636865, SPROTO_TYPE_MARK = 0x54797065 };

enum sproto_kind {
	SPROTO_INTEGER,
	SPROTO_FIXED,
	SPROTO_BOOLEAN,
	SPROTO_STRING,
	SPROTO_BINARY,
	SPROTO_DOUBLE,
	SPROTO_STRUCT,
};

// On the wire, all but the first are lists.
enum sproto_shape {
	SPROTO_SINGLE,
	SPROTO_LIST,
	SPROTO_KEYED, // *type(key): a table of structs, each under the value of its field `key`
	SPROTO_PAIRS, // *type(): a table whose keys and values are the two fields of the struct
};

// What a field means if its type is a packet's header. The field's name decides.
enum sproto_role {
	SPROTO_ROLE_TYPE,
	SPROTO_ROLE_SESSION,
	SPROTO_ROLE_UD,
	SPROTO_ROLE_COUNT,
	SPROTO_NO_ROLE = SPROTO_ROLE_COUNT,
};

struct sproto_field {
	char *name;
	uint32_t tag;
	enum sproto_kind kind;
	enum sproto_shape shape;
	enum sproto_role role;
	int32_t scale;                  // SPROTO_FIXED: what 1.0 is sent as
	uint32_t key_tag;               // SPROTO_KEYED and SPROTO_PAIRS, as is `key`
	const struct sproto_field *key; // one of `type`'s fields
	const struct sproto_type *type; // SPROTO_STRUCT
};

struct sproto_type {
	enum sproto_mark mark;
	char *name;
	struct sproto_field *fields; // in ascending order of tag
	size_t field_count;
	size_t entries_max; // no record of this type needs more entries
};

struct sproto_protocol {
	char *name;
	uint32_t tag;
	bool confirmed;                               // declared with `response nil`
	const struct sproto_type *request, *response; // either may be NULL
};

struct sproto_name {
	const char *text;
	const void *owner;
};

struct sproto_schema {
	enum sproto_mark mark;
	atomic_size_t references;
	struct sproto_type *types;
	struct sproto_protocol *protocols;               // in ascending order of tag
	struct sproto_name *type_names, *protocol_names; // sorted
	size_t type_count, protocol_count;
};

// Returns a schema with one reference, or NULL with a static text in `problem`. Keeps no pointer into `compiled`.
struct sproto_schema *sproto_schema_read(const void *compiled, size_t size, const char **problem);
void sproto_schema_retain(struct sproto_schema *schema);
void sproto_schema_release(struct sproto_schema *schema);

// These return NULL when there is none. What they return lives as long as the schema.
const struct sproto_type *sproto_type_named(const struct sproto_schema *schema, const char *name);
const struct sproto_protocol *sproto_protocol_named(const struct sproto_schema *schema, const char *name);
const struct sproto_protocol *sproto_protocol_tagged(const struct sproto_schema *schema, uint32_t tag);

#endif
