/* The processors whose captures this release can decode, whichever one it runs on. */
#pragma once

enum processor {
	PROCESSOR_X86_64, /* also that of a capture that names none */
	PROCESSOR_UNKNOWN,
};
