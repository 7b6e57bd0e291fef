#include "cli/symbols/roles.h"

#include <ctype.h>
#include <fnmatch.h>

#include "lib/elf/elf.h"

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

struct rule {
	enum frame_role role;
	const char *const *globs;
};

/* In each table the first match wins. */

static const struct rule by_image_name[] = {
	{.role = ROLE_RUNTIME, .globs = LIST("python", "python[23]*", "libpython*")},
	{.role = ROLE_RUNTIME,
	 .globs = LIST("java", "libjvm.so", "libjava.so", "libjli.so", "libjimage.so", "libnio.so", "libnet.so")},
	{.role = ROLE_RUNTIME, .globs = LIST("node", "nodejs", "libnode.so*", "libuv.so*")},
	{.role = ROLE_STANDARD,
	 .globs = LIST("libstdc++.so*", "libc++.so*", "libc++abi.so*", "libgcc_s.so*", "libstd-*.so")},
};

static const struct rule by_image_path[] = {
	{.role = ROLE_RUNTIME, .globs = LIST("*/lib-dynload/*", "*/lib/jvm/*")},
	{.role = ROLE_PACKAGE, .globs = LIST("*/site-packages/*", "*/dist-packages/*", "*/node_modules/*")},
};

static const struct rule by_source[] = {
	{.role = ROLE_PACKAGE,
	 .globs = LIST("*/site-packages/*", "*/dist-packages/*", "*/node_modules/*", "*/pkg/mod/*",
		       "*/registry/src/*.rs", "*/git/checkouts/*.rs")},
	/* Python and node */
	{.role = ROLE_STANDARD,
	 .globs = LIST("*/lib/python3.*/*.py", "*/lib64/python3.*/*.py", "<frozen *", "node:*", "<builtin>")},
	/* C and C++ */
	{.role = ROLE_STANDARD,
	 .globs = LIST("*/include/c++/*", "*/include/*/c++/*", "*/libstdc++-v3/*", "*/usr/include/*bits/*",
		       "*/lib/gcc/*/include/*", "*/lib/clang/*/include/*")},
	/* Rust, as rustup and the distributions build it */
	{.role = ROLE_STANDARD,
	 .globs = LIST("/rustc/*", "/rust/deps/*", "*/rustc-[0-9]*/*", "*library/std/src/*", "*library/core/src/*",
		       "*library/alloc/src/*")},
	{.role = ROLE_PACKAGE, .globs = LIST("/usr/include/*", "/usr/share/nodejs/*", "/usr/share/cargo/*")},
};

/* Interpreted and compiled at run time. The forms with a colon or a slash are those of /tmp/perf-PID.map. */
static const struct rule by_generated_name[] = {
	/* What the JVM generates to call a lambda or a method handle. */
	{.role = ROLE_RUNTIME,
	 .globs = LIST("*$$Lambda.*", "*$$Lambda$[0-9]*", "java.lang.invoke.*$Holder.*", "java.lang.invoke.LambdaForm$*")},
	{.role = ROLE_PACKAGE,
	 .globs = LIST("org.apache.*", "org.springframework.*", "org.eclipse.jetty.*", "org.hibernate.*",
		       "org.postgresql.*", "org.slf4j.*", "ch.qos.logback.*", "com.fasterxml.*", "com.google.common.*",
		       "com.google.gson.*", "com.google.protobuf.*", "com.mysql.*", "com.zaxxer.*", "io.grpc.*",
		       "io.netty.*", "io.undertow.*", "io.vertx.*", "jakarta.*", "kotlinx.*", "okhttp3.*", "reactor.core.*")},
	{.role = ROLE_STANDARD,
	 .globs = LIST("java.*", "javax.*", "jdk.*", "sun.*", "com.sun.*", "kotlin.*", "scala.*", "* java.*.*(*",
		       "* jdk.*.*(*", "* sun.*.*(*", "Ljava/*", "Ljdk/*", "Lsun/*", "* node:*")},
	{.role = ROLE_RUNTIME,
	 .globs = LIST("Interpreter", "StubRoutines*", "call_stub", "Builtin:*", "BytecodeHandler:*", "Stub:*")},
};

static bool matches(const char *const *globs, const char *text)
{
	for (; *globs; globs++)
		if (fnmatch(*globs, text, 0) == 0)
			return true;
	return false;
}

static enum frame_role look_up(const struct rule *rules, size_t count, const char *text)
{
	for (size_t i = 0; text && i < count; i++)
		if (matches(rules[i].globs, text))
			return rules[i].role;
	return ROLE_NONE;
}
#define LOOK_UP(rules, text) look_up(rules, ARRAY_SIZE(rules), text)

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (starts_with(text, *prefixes))
			return true;
	return false;
}

static bool has_ending(const char *text, const char *ending)
{
	const char *dot = text ? strrchr(text, '.') : NULL;

	return dot && streq(dot, ending);
}

/* The path of a Go module need not have a dot in it, so only a list tells the standard packages from a program's. */
static bool is_standard_go(const char *function, const char *file)
{
	const char *const *packages =
		LIST("archive", "bufio", "bytes", "cmp", "compress", "container", "context", "crypto", "database",
		     "debug", "embed", "encoding", "errors", "expvar", "flag", "fmt", "go", "hash", "html", "image",
		     "index", "internal", "io", "iter", "log", "maps", "math", "mime", "net", "os", "path", "plugin",
		     "reflect", "regexp", "runtime", "slices", "sort", "strconv", "strings", "sync", "syscall",
		     "testing", "text", "time", "type", "type:", "unicode", "unique", "vendor", "weak");
	/* The runtime's assembly, and what cgo generates. */
	const char *const *bare = LIST("aeshashbody", "cmpbody", "countbody", "indexbody", "indexbytebody", "memeqbody",
				       "gogo", "gosave_systemstack_switch", "gcWriteBarrier*", "callRet", "crosscall*",
				       "_cgo_*", "x_cgo_*", "*._Cfunc_*");
	/* "sort.part.0" is a piece of a C function. */
	const char *const *pieces = LIST("part.", "isra.", "constprop.", "cold", "lto_priv.", "llvm.", "localalias");
	size_t length = strcspn(function, "./");
	const char *rest = function + length + 1;

	if (matches(bare, function))
		return true;
	if (!function[length] || isdigit((unsigned char)*rest) || starts_with_any(rest, pieces))
		return false;
	/* "go.uber.org/zap.New" */
	if (function[length] == '.' && rest[strcspn(rest, "/[(")] == '/')
		return false;
	if (file && !has_ending(file, ".go") && !has_ending(file, ".s") && file[0] != '<')
		return false;
	for (; *packages; packages++)
		if (strlen(*packages) == length && starts_with(function, *packages))
			return true;
	return false;
}

/* A C++ template's name may begin with its return type, and a Rust method's with its type: "<&T as core::Trait>::f". */
static bool is_in_namespace(const char *function, const char *const *prefixes)
{
	const char *name = function + strspn(function, "<&");
	const char *trait = function[0] == '<' ? strstr(name, " as ") : NULL;
	int depth = 0;

	if (trait && !memchr(name, ':', trait - name))
		return starts_with_any(trait + strlen(" as "), prefixes);
	if (function[0] == '<' || starts_with(name, "operator"))
		return starts_with_any(name, prefixes);
	for (const char *at = name; *at && (*at != '(' || depth > 0); at++) {
		depth += (*at == '<') - (*at == '>');
		if (*at == ' ' && depth == 0 && !memmem(name, at - name, "operator", strlen("operator")))
			name = at + 1;
	}
	return starts_with_any(name, prefixes);
}

/* Where the file is known it decides, since a C++ program may well have a namespace `core`. */
static bool is_standard_name(const char *function, const char *file)
{
	if (is_standard_go(function, file) || strstr(function, "@plt") || streq(function, "_start"))
		return true;
	if (is_in_namespace(function, LIST("operator new", "operator delete", "__rust_", "__rustc::", "__rdl_")))
		return true;
	return !file && is_in_namespace(function, LIST("std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"));
}

static bool is_libc(const struct image *image, const struct location *location)
{
	/* The way back from a signal handler separates the handler's calls from those that it interrupted. */
	if (!image || !image->path || (location->symbol && streq(location->symbol, FRAME_SIGNAL)))
		return false;
	return elf_path_is_libc(image->path) || streq(image->path, "[vdso]");
}

bool location_is_libc(const struct dictionary *dictionary, uint32_t id)
{
	const struct location *location = dictionary_location(dictionary, id);

	return location && is_libc(dictionary_image(dictionary, location->image), location);
}

static bool is_system_library(const char *path)
{
	return (starts_with(path, "/usr/lib") || starts_with(path, "/lib")) &&
	       fnmatch("l*.so*", basename(path), 0) == 0;
}

static enum frame_role native_role(const char *path, const struct inlined_frame *place)
{
	enum frame_role of_image = LOOK_UP(by_image_name, basename(path)) ?: LOOK_UP(by_image_path, path);
	enum frame_role of_source = LOOK_UP(by_source, place->file);

	if (of_image != ROLE_NONE)
		return of_image;
	if (of_source == ROLE_STANDARD || (place->function && is_standard_name(place->function, place->file)))
		return ROLE_STANDARD;
	if (is_system_library(path))
		return ROLE_LIBRARY;
	return of_source ?: ROLE_OWN;
}

enum frame_role frame_role_of(const struct image *image, const struct location *location,
			      const struct inlined_frame *place)
{
	if (location->kind == FRAME_KIND_KERNEL)
		return ROLE_KERNEL;
	if (place->function && streq(place->function, FRAME_LEFT_OUT))
		return ROLE_NONE;
	if (place->function && streq(place->function, INLINED_LEFT_OUT))
		return ROLE_STANDARD;
	/* Generated code that nothing names is a stub, or as good as one. */
	if (!place->function && (!location->image || location->kind != FRAME_KIND_NATIVE))
		return ROLE_RUNTIME;
	if (location->kind != FRAME_KIND_NATIVE)
		return LOOK_UP(by_source, place->file) ?: LOOK_UP(by_generated_name, place->function) ?: ROLE_OWN;
	if (is_libc(image, location))
		return ROLE_LIBC;
	return native_role(image && image->path ? image->path : "", place);
}
