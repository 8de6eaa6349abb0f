// Reads a compiled schema, trusting none of it. Each step returns what is wrong, or NULL.
//
// A compiled schema is itself an sproto message: a list of types and a list of protocols. The types are read first,
// because fields and protocols refer to them by index. Last, the names are sorted so that they can be searched.
#include "schema.h"

#include "wire.h"

#include <stdlib.h>

// The tags of the four records that a compiled schema is made of.
enum { ROOT_TYPES, ROOT_PROTOCOLS };
enum { TYPE_NAME, TYPE_FIELDS };
enum { FIELD_NAME, FIELD_BUILTIN, FIELD_DETAIL, FIELD_TAG, FIELD_IS_LIST, FIELD_KEY, FIELD_IS_PAIRS, TAGS_MAX };
enum { PROTOCOL_NAME, PROTOCOL_TAG, PROTOCOL_REQUEST, PROTOCOL_RESPONSE, PROTOCOL_CONFIRMED };

enum { BUILTIN_INTEGER, BUILTIN_BOOLEAN, BUILTIN_STRING, BUILTIN_DOUBLE };

static const char CUT_SHORT[] = "it is cut short";
static const char NO_MEMORY[] = "not enough memory";

// A record's items by tag. An absent one reads as 0, or as an empty block.
struct parts {
	bool has[TAGS_MAX];
	unsigned small[TAGS_MAX];
	struct reader block[TAGS_MAX];
};

// `layout` has a letter for each tag: 'b' for a block, 's' for a small number.
static const char *read_parts(struct reader bytes, const char *layout, struct parts *parts) {
	*parts = (struct parts){0};
	struct record record;
	if (!record_open(&record, bytes)) {
		return CUT_SHORT;
	}
	struct item item;
	enum record_step step;
	while ((step = record_next(&record, &item)) == RECORD_ITEM) {
		if (item.tag >= strlen(layout) || item.in_block != (layout[item.tag] == 'b')) {
			return "it holds a value that no schema has";
		}
		parts->has[item.tag] = true;
		parts->small[item.tag] = item.small;
		parts->block[item.tag] = item.block;
	}
	return step == RECORD_END ? NULL : CUT_SHORT;
}

// Takes the next record from a list. Its first item is its name.
static const char *read_named(struct reader *list, const char *layout, struct parts *parts, char **name) {
	struct reader bytes;
	const char *problem = block_take(list, &bytes) ? read_parts(bytes, layout, parts) : CUT_SHORT;
	if (problem != NULL) {
		return problem;
	}
	struct reader text = parts->block[0];
	if (!parts->has[0] || memchr(text.next, '\0', reader_left(&text)) != NULL) {
		return "a name is missing or holds a zero byte";
	}
	*name = strndup((const char *)text.next, reader_left(&text));
	return *name != NULL ? NULL : NO_MEMORY;
}

// Zeroed room for one element for each block of `list`. Sets `count` only on success.
static void *allocate_for(struct reader list, size_t element_size, size_t *count, const char **problem) {
	size_t blocks;
	if (!block_count(list, &blocks)) {
		*problem = CUT_SHORT;
		return NULL;
	}
	void *elements = calloc(blocks > 0 ? blocks : 1, element_size);
	*problem = elements != NULL ? NULL : NO_MEMORY;
	*count = elements != NULL ? blocks : 0;
	return elements;
}

// Leaves `type` NULL when the item is absent.
static const char *read_reference(const struct sproto_schema *schema, const struct parts *parts, int tag,
                                  const struct sproto_type **type) {
	if (parts->has[tag]) {
		if (parts->small[tag] >= schema->type_count) {
			return "it refers to a type that it lacks";
		}
		*type = &schema->types[parts->small[tag]];
	}
	return NULL;
}

// Peers compute this in 32 bits, so past 9 digits it must wrap as theirs does.
static int32_t scale_for(unsigned digits) {
	uint32_t scale = 1;
	for (; digits > 0 && scale != 0; digits--) {
		scale *= 10;
	}
	return (int32_t)scale;
}

static const char *read_kind(const struct sproto_schema *schema, const struct parts *parts,
                             struct sproto_field *field) {
	bool detailed = parts->has[FIELD_DETAIL];
	if (!parts->has[FIELD_BUILTIN]) {
		field->kind = SPROTO_STRUCT;
		return detailed ? read_reference(schema, parts, FIELD_DETAIL, &field->type) : "a field has no type";
	}
	unsigned builtin = parts->small[FIELD_BUILTIN];
	if (builtin == BUILTIN_INTEGER) {
		field->scale = detailed ? scale_for(parts->small[FIELD_DETAIL]) : 0;
		field->kind = field->scale != 0 ? SPROTO_FIXED : SPROTO_INTEGER;
	} else if (builtin == BUILTIN_STRING) {
		field->kind = parts->small[FIELD_DETAIL] != 0 ? SPROTO_BINARY : SPROTO_STRING;
	} else if ((builtin == BUILTIN_BOOLEAN || builtin == BUILTIN_DOUBLE) && !detailed) {
		field->kind = builtin == BUILTIN_BOOLEAN ? SPROTO_BOOLEAN : SPROTO_DOUBLE;
	} else {
		return "a field has an unknown type";
	}
	return NULL;
}

static enum sproto_role role_of(const char *name) {
	static const char *const names[SPROTO_ROLE_COUNT] = {"type", "session", "ud"};
	enum sproto_role role = SPROTO_ROLE_TYPE;
	while (role != SPROTO_NO_ROLE && strcmp(name, names[role]) != 0) {
		role++;
	}
	return role;
}

static const char *read_field(const struct sproto_schema *schema, struct reader *list, struct sproto_field *field) {
	struct parts parts;
	const char *problem = read_named(list, "bssssss", &parts, &field->name);
	if (problem != NULL) {
		return problem;
	}
	field->role = role_of(field->name);
	field->tag = parts.small[FIELD_TAG];
	field->key_tag = parts.small[FIELD_KEY];
	if (parts.small[FIELD_IS_LIST] == 0) {
		field->shape = SPROTO_SINGLE;
	} else if (!parts.has[FIELD_KEY]) {
		field->shape = SPROTO_LIST;
	} else {
		field->shape = parts.small[FIELD_IS_PAIRS] != 0 ? SPROTO_PAIRS : SPROTO_KEYED;
	}
	return parts.has[FIELD_TAG] ? read_kind(schema, &parts, field) : "a field has no tag";
}

static const char *read_type(const struct sproto_schema *schema, struct reader *list, struct sproto_type *type) {
	type->mark = SPROTO_TYPE_MARK;
	struct parts parts;
	const char *problem = read_named(list, "bb", &parts, &type->name);
	if (problem != NULL) {
		return problem;
	}
	type->fields = allocate_for(parts.block[TYPE_FIELDS], sizeof *type->fields, &type->field_count, &problem);
	uint32_t next_tag = 0;
	for (size_t i = 0; problem == NULL && i < type->field_count; i++) {
		struct sproto_field *field = &type->fields[i];
		problem = read_field(schema, &parts.block[TYPE_FIELDS], field);
		if (problem == NULL && field->tag < next_tag) {
			problem = "the tags of a type do not ascend";
		}
		// A skip entry is needed only after an absent field, and takes the place of that field's entry.
		type->entries_max += field->tag > next_tag ? 2 : 1;
		next_tag = field->tag + 1;
	}
	return problem;
}

static const char *read_protocol(const struct sproto_schema *schema, struct reader *list,
                                 struct sproto_protocol *protocol) {
	struct parts parts;
	const char *problem = read_named(list, "bssss", &parts, &protocol->name);
	if (problem != NULL) {
		return problem;
	}
	if (!parts.has[PROTOCOL_TAG]) {
		return "a protocol has no tag";
	}
	protocol->tag = parts.small[PROTOCOL_TAG];
	protocol->confirmed = parts.small[PROTOCOL_CONFIRMED] != 0;
	problem = read_reference(schema, &parts, PROTOCOL_REQUEST, &protocol->request);
	return problem != NULL ? problem : read_reference(schema, &parts, PROTOCOL_RESPONSE, &protocol->response);
}

static int compare_fields(const void *left, const void *right) {
	return (int)((const struct sproto_field *)left)->tag - (int)((const struct sproto_field *)right)->tag;
}

static int compare_protocols(const void *left, const void *right) {
	return (int)((const struct sproto_protocol *)left)->tag - (int)((const struct sproto_protocol *)right)->tag;
}

static int compare_names(const void *left, const void *right) {
	return strcmp(((const struct sproto_name *)left)->text, ((const struct sproto_name *)right)->text);
}

// False if two elements are equal.
static bool sort_distinct(void *elements, size_t count, size_t size, int (*compare)(const void *, const void *)) {
	qsort(elements, count, size, compare);
	for (size_t i = 1; i < count; i++) {
		if (compare((char *)elements + (i - 1) * size, (char *)elements + i * size) == 0) {
			return false;
		}
	}
	return true;
}

// Two fields of one name would share a key of the decoded table, so one's value would pass for the other's.
static const char *check_field_names(const struct sproto_type *type) {
	struct sproto_name *names = calloc(type->field_count + 1, sizeof *names);
	if (names == NULL) {
		return NO_MEMORY;
	}
	for (size_t i = 0; i < type->field_count; i++) {
		names[i].text = type->fields[i].name;
	}
	bool distinct = sort_distinct(names, type->field_count, sizeof *names, compare_names);
	free(names);
	return distinct ? NULL : "two fields of a type have the same name";
}

// A map may name a type that comes after it, so this waits until all are read.
static const char *find_keys(struct sproto_type *type) {
	for (size_t i = 0; i < type->field_count; i++) {
		struct sproto_field *map = &type->fields[i];
		if (map->shape != SPROTO_KEYED && map->shape != SPROTO_PAIRS) {
			continue;
		}
		if (map->type == NULL) {
			return "a map's elements are not structs";
		}
		struct sproto_field wanted = {.tag = map->key_tag};
		map->key = bsearch(&wanted, map->type->fields, map->type->field_count, sizeof wanted, compare_fields);
		if (map->key == NULL || map->key->kind == SPROTO_STRUCT) {
			return "a map's key is not a field of a built-in type";
		}
		if (map->shape == SPROTO_PAIRS && (map->type->field_count != 2 || map->key != map->type->fields)) {
			return "a map's elements are not a key and a value";
		}
	}
	return NULL;
}

static const char *read_types(struct sproto_schema *schema, struct reader list) {
	const char *problem;
	schema->types = allocate_for(list, sizeof *schema->types, &schema->type_count, &problem);
	for (size_t i = 0; problem == NULL && i < schema->type_count; i++) {
		problem = read_type(schema, &list, &schema->types[i]);
		problem = problem != NULL ? problem : check_field_names(&schema->types[i]);
	}
	for (size_t i = 0; problem == NULL && i < schema->type_count; i++) {
		problem = find_keys(&schema->types[i]);
	}
	return problem;
}

static const char *read_protocols(struct sproto_schema *schema, struct reader list) {
	const char *problem;
	schema->protocols = allocate_for(list, sizeof *schema->protocols, &schema->protocol_count, &problem);
	for (size_t i = 0; problem == NULL && i < schema->protocol_count; i++) {
		problem = read_protocol(schema, &list, &schema->protocols[i]);
	}
	if (problem == NULL &&
	    !sort_distinct(schema->protocols, schema->protocol_count, sizeof *schema->protocols, compare_protocols)) {
		return "two protocols have the same tag";
	}
	return problem;
}

static const char *index_names(struct sproto_schema *schema) {
	struct sproto_name *names = calloc(schema->type_count + schema->protocol_count + 1, sizeof *names);
	if (names == NULL) {
		return NO_MEMORY;
	}
	schema->type_names = names;
	schema->protocol_names = names + schema->type_count;
	for (size_t i = 0; i < schema->type_count; i++) {
		schema->type_names[i] = (struct sproto_name){schema->types[i].name, &schema->types[i]};
	}
	for (size_t i = 0; i < schema->protocol_count; i++) {
		schema->protocol_names[i] = (struct sproto_name){schema->protocols[i].name, &schema->protocols[i]};
	}
	bool distinct = sort_distinct(schema->type_names, schema->type_count, sizeof *names, compare_names) &&
	                sort_distinct(schema->protocol_names, schema->protocol_count, sizeof *names, compare_names);
	return distinct ? NULL : "two types or two protocols have the same name";
}

static const char *read_root(struct sproto_schema *schema, struct reader bytes) {
	struct parts root;
	const char *problem = read_parts(bytes, "bb", &root);
	if (problem == NULL) {
		problem = read_types(schema, root.block[ROOT_TYPES]);
	}
	if (problem == NULL) {
		problem = read_protocols(schema, root.block[ROOT_PROTOCOLS]);
	}
	return problem != NULL ? problem : index_names(schema);
}

static void destroy(struct sproto_schema *schema) {
	for (size_t i = 0; i < schema->type_count; i++) {
		struct sproto_type *type = &schema->types[i];
		for (size_t j = 0; j < type->field_count; j++) {
			free(type->fields[j].name);
		}
		free(type->fields);
		free(type->name);
	}
	for (size_t i = 0; i < schema->protocol_count; i++) {
		free(schema->protocols[i].name);
	}
	free(schema->types);
	free(schema->protocols);
	free(schema->type_names); // with protocol_names
	free(schema);
}

struct sproto_schema *sproto_schema_read(const void *compiled, size_t size, const char **problem) {
	struct sproto_schema *schema = calloc(1, sizeof *schema);
	if (schema == NULL) {
		*problem = NO_MEMORY;
		return NULL;
	}
	schema->mark = SPROTO_SCHEMA_MARK;
	atomic_init(&schema->references, 1);
	*problem = read_root(schema, reader_over(compiled, size));
	if (*problem != NULL) {
		destroy(schema);
		return NULL;
	}
	return schema;
}

void sproto_schema_retain(struct sproto_schema *schema) {
	atomic_fetch_add(&schema->references, 1);
}

void sproto_schema_release(struct sproto_schema *schema) {
	if (atomic_fetch_sub(&schema->references, 1) == 1) {
		destroy(schema);
	}
}

static const void *find_name(const struct sproto_name *names, size_t count, const char *text) {
	struct sproto_name wanted = {.text = text};
	const struct sproto_name *found = bsearch(&wanted, names, count, sizeof wanted, compare_names);
	return found != NULL ? found->owner : NULL;
}

const struct sproto_type *sproto_type_named(const struct sproto_schema *schema, const char *name) {
	return find_name(schema->type_names, schema->type_count, name);
}

const struct sproto_protocol *sproto_protocol_named(const struct sproto_schema *schema, const char *name) {
	return find_name(schema->protocol_names, schema->protocol_count, name);
}

const struct sproto_protocol *sproto_protocol_tagged(const struct sproto_schema *schema, uint32_t tag) {
	struct sproto_protocol wanted = {.tag = tag};
	if (tag > SMALL_MAX) {
		return NULL;
	}
	return bsearch(&wanted, schema->protocols, schema->protocol_count, sizeof wanted, compare_protocols);
}
