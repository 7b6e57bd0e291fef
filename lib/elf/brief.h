/* C++ and Rust names, made short enough to read in a line of text. The caller frees each result. */
#pragma once

/* "shop::Cache::get" for "int shop::Cache<std::string, int>::get(std::string const&) const". */
char *name_brief(const char *name);
/* A long name with "<...>" and "(...)" for its long template arguments and parameters; a short one as it is. */
char *name_shortened(const char *name);
