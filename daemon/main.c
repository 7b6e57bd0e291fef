/* tracerd: the service, and the other roles that the same program plays. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/doctor/doctor.h"
#include "daemon/log.h"
#include "daemon/server/config_check.h"
#include "daemon/server/server.h"
#include "daemon/worker/symbols/dwarf_reader.h"
#include "daemon/worker/worker.h"
#include "lib/control/client.h"
#include "lib/text/units.h"

#define CONFIG_DIR_DEFAULT "/etc/tracerd"
#define EXIT_WRONG_USAGE 2

static const char help[] =
	"Usage: tracerd [--socket PATH] [--state-dir DIR] [--config-dir DIR] [--debug]\n"
	"\n"
	"Runs the captures and schedules that tracectl asks for. It stays in the foreground and logs to\n"
	"standard error. SIGHUP reloads the configuration; SIGTERM finishes every capture and exits.\n"
	"\n"
	"Options:\n"
	"  --socket PATH     where to listen (default: $TRACERD_SOCKET, or " CONTROL_SOCKET_DEFAULT ")\n"
	"  --state-dir DIR   where captures and schedules are kept (default: " STATE_DIR_DEFAULT ")\n"
	"  --config-dir DIR  where tracerd.conf and captures.d/ are (default: " CONFIG_DIR_DEFAULT ")\n"
	"  --debug           log why each probe is attached or not, as TRACERD_DEBUG=1 does\n"
	"  --check           print the configuration as it is understood, and its faults, and exit\n"
	"  --doctor          try what recording needs on this machine; takes --json and --verbose\n"
	"  --version         print the version\n"
	"  -h, --help        print this\n";

enum role {
	ROLE_SERVICE,
	ROLE_WORKER,
	ROLE_DWARF_READER,
	ROLE_DOCTOR,
	ROLE_CHECK,
	ROLE_VERSION,
	ROLE_HELP,
};

struct arguments {
	struct server_options server;
	int role, json, verbose, debug;
};

static int parse_arguments(int argc, char **argv, struct arguments *arguments, struct error *error)
{
	enum {
		SOCKET = 256,
		STATE_DIR,
		CONFIG_DIR,
		PRIVATE_FD
	};
	const struct option options[] = {
		{"socket", required_argument, NULL, SOCKET},
		{"state-dir", required_argument, NULL, STATE_DIR},
		{"config-dir", required_argument, NULL, CONFIG_DIR},
		{"private-fd", required_argument, NULL, PRIVATE_FD},
		{"worker", no_argument, &arguments->role, ROLE_WORKER},
		{"dwarf-reader", no_argument, &arguments->role, ROLE_DWARF_READER},
		{"doctor", no_argument, &arguments->role, ROLE_DOCTOR},
		{"check", no_argument, &arguments->role, ROLE_CHECK},
		{"version", no_argument, &arguments->role, ROLE_VERSION},
		{"help", no_argument, &arguments->role, ROLE_HELP},
		{"debug", no_argument, &arguments->debug, true},
		{"json", no_argument, &arguments->json, true},
		{"verbose", no_argument, &arguments->verbose, true},
		{0},
	};
	uint64_t fd;

	for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
		if (option == ':' || (optarg && !*optarg))
			return error_set(error, EINVAL, "%s needs a value", argv[optind - (*argv[optind - 1] ? 1 : 2)]);
		if (option == '?')
			return error_set(error, EINVAL, "unknown option %s", argv[optind - 1]);
		if (option == 'h')
			arguments->role = ROLE_HELP;
		if (option == SOCKET)
			arguments->server.socket = optarg;
		if (option == STATE_DIR)
			arguments->server.state_dir = optarg;
		if (option == CONFIG_DIR)
			arguments->server.config_dir = optarg;
		if (option == PRIVATE_FD && parse_uint(optarg, 0, INT32_MAX, &fd, error) < 0)
			return -EINVAL;
		if (option == PRIVATE_FD)
			arguments->server.private_fd = (int)fd;
	}
	if (optind < argc)
		return error_set(error, EINVAL, "'%s' is no option, and verbs are tracectl's", argv[optind]);
	return 0;
}

#define WANTED_DESCRIPTORS 65536

static void prepare_process(void)
{
	struct rlimit files;

	/* A closed log or a file size limit is a failed write, not the end. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	umask(022);
	/* On kernels without uprobe_multi, each probe site of each process is a descriptor. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		rlim_t wanted = MAX(files.rlim_max, WANTED_DESCRIPTORS);

		if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){wanted, wanted}) < 0)
			setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	}
}

int main(int argc, char **argv)
{
	struct arguments arguments = {
		.server = {getenv("TRACERD_SOCKET") ?: CONTROL_SOCKET_DEFAULT, STATE_DIR_DEFAULT, CONFIG_DIR_DEFAULT,
			   -1},
	};
	struct error error;
	int result;

	if (parse_arguments(argc, argv, &arguments, &error) < 0) {
		log_line(LOG_ERR, "%s; see tracerd --help", error.text);
		return EXIT_WRONG_USAGE;
	}
	if (arguments.debug)
		log_debug_turn_on();
	prepare_process();
	switch (arguments.role) {
	case ROLE_HELP:
		return fputs(help, stdout) < 0;
	case ROLE_VERSION:
		return puts("tracerd " TRACERD_VERSION) < 0;
	case ROLE_WORKER:
		return worker_main();
	case ROLE_DWARF_READER:
		return dwarf_reader_main();
	case ROLE_DOCTOR:
		return doctor_run(arguments.server.socket, arguments.json, arguments.verbose);
	case ROLE_CHECK:
		return config_check(arguments.server.config_dir) ? EXIT_SUCCESS : EXIT_FAILURE;
	default:
		result = server_run(&arguments.server, &error);
	}
	if (result < 0)
		log_line(LOG_ERR, "%s", error.text);
	return result < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
