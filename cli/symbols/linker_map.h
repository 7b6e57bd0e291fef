/* Names for a stripped program, from the map that GNU ld or lld wrote for it (-Wl,-Map=FILE). Addresses are the
 * program's own. A map carries no build id, so nothing but the user ties it to a program. */
#pragma once

#include "lib/base/vec.h"
#include "lib/elf/elf.h"

#define LINKER_MAP_MAX_BYTES (256 * MIB)

/* Names may be demangled already. GNU ld gives no sizes and lists no static functions, except as the sections that
 * -ffunction-sections makes: there a symbol's size is 0, since what follows it may be another function. */
struct linker_map {
	VEC(struct elf_symbol) symbols; /* by address, one for each */
	char *text;
};

int linker_map_load(const char *path, struct linker_map *map, struct error *error);
/* Takes `text`. Fails with -EINVAL, and frees it, if it names nothing. */
int linker_map_parse(char *text, struct linker_map *map);
void linker_map_free(struct linker_map *map);

/* Gives functions without a size the one in the program's unwind information. */
void linker_map_measure(struct linker_map *map, struct elf_file *program);
/* The symbol that starts at the address or holds it, or NULL. */
const struct elf_symbol *linker_map_find(const struct linker_map *map, uint64_t address);
