#include "cli/top/screen.h"

#include <locale.h>
#include <signal.h>
#include <unistd.h>

#define NCURSES_NOMACROS
#include <curses.h>

#define KEY_ESCAPE 27
#define KEY_DELETE 127
#define KEY_CONTROL_L 12
/* How long an escape may take to become an arrow key. */
#define ESCAPE_DELAY_MS 100

/* ncurses has one terminal for the process, and a signal handler must find it. */
static SCREEN *terminal;
static attr_t attributes[LINE_STYLE_COUNT];

static void restore_and_die(int number)
{
	endwin();
	(void)raise(number);
}

static void restore_on_fatal_signals(void)
{
	static const int harmless[] = {SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU};
	struct sigaction action = {.sa_handler = restore_and_die, .sa_flags = SA_RESETHAND}, old;
	sigset_t fatal;

	sigfillset(&fatal);
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		sigdelset(&fatal, harmless[i]);
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&fatal, number) && sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(number, &action, NULL);
}

static void choose_attributes(void)
{
	const char *no_color = getenv("NO_COLOR");

	attributes[LINE_HEADING] = attributes[LINE_FINDING] = attributes[LINE_STUCK] = A_BOLD;
	attributes[LINE_BAR] = A_BOLD | A_UNDERLINE;
	if ((no_color && *no_color) || !has_colors() || start_color() == ERR || use_default_colors() == ERR)
		return;
	/* These read well on a dark background and on a light one. */
	init_pair(LINE_FINDING, COLOR_MAGENTA, -1);
	init_pair(LINE_STUCK, COLOR_RED, -1);
	init_pair(LINE_BAR, COLOR_BLACK, COLOR_CYAN);
	attributes[LINE_FINDING] |= COLOR_PAIR(LINE_FINDING);
	attributes[LINE_STUCK] |= COLOR_PAIR(LINE_STUCK);
	attributes[LINE_BAR] = COLOR_PAIR(LINE_BAR);
}

bool screen_open(void)
{
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return false;
	(void)setlocale(LC_CTYPE, "");
	terminal = newterm(NULL, stdout, stdin);
	if (!terminal)
		return false;
	/* A terminal such as `dumb` cannot move its cursor. */
	if (!tigetstr("cup")) {
		screen_close();
		return false;
	}
	restore_on_fatal_signals();
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	choose_attributes();
	return true;
}

void screen_close(void)
{
	if (!terminal)
		return;
	endwin();
	delscreen(TAKE_PTR(terminal));
}

void screen_draw(struct view *view, const struct top_frame *frame)
{
	int width = getmaxx(stdscr);
	_cleanup_(lines_free) struct lines screen = view_layout(view, frame, width, getmaxy(stdscr));

	erase();
	for (size_t row = 0; row < screen.all.count; row++) {
		const struct line *line = &screen.all.items[row];
		attr_t attribute = attributes[line->style] | (line->is_selected ? A_REVERSE : 0);

		attrset((int)attribute);
		mvhline((int)row, 0, ' ' | attribute, width);
		mvaddstr((int)row, 0, line->text);
	}
	refresh();
}

bool screen_next_command(enum view_command *command)
{
	static const struct {
		enum view_command command;
		int keys[4];
	} bindings[] = {
		{.command = COMMAND_UP, .keys = {KEY_UP, 'k'}},
		{.command = COMMAND_DOWN, .keys = {KEY_DOWN, 'j'}},
		{.command = COMMAND_PAGE_UP, .keys = {KEY_PPAGE}},
		{.command = COMMAND_PAGE_DOWN, .keys = {KEY_NPAGE}},
		{.command = COMMAND_FIRST, .keys = {KEY_HOME, 'g'}},
		{.command = COMMAND_LAST, .keys = {KEY_END, 'G'}},
		{.command = COMMAND_OPEN, .keys = {'\n', '\r', KEY_ENTER, KEY_RIGHT}},
		{.command = COMMAND_BACK, .keys = {KEY_ESCAPE, KEY_LEFT, KEY_BACKSPACE, KEY_DELETE}},
		{.command = COMMAND_SORT_NEXT, .keys = {'s', '>'}},
		{.command = COMMAND_SORT_PREVIOUS, .keys = {'S', '<'}},
		{.command = COMMAND_NOTES, .keys = {'n'}},
		{.command = COMMAND_HELP, .keys = {'?', 'h', KEY_F(1)}},
		{.command = COMMAND_PAUSE, .keys = {'p', ' '}},
		{.command = COMMAND_SAVE, .keys = {'w'}},
		{.command = COMMAND_QUIT, .keys = {'q', 'Q'}},
	};
	int key = getch();

	*command = COMMAND_NOTHING;
	if (key == KEY_CONTROL_L)
		clearok(stdscr, true);
	for (size_t i = 0; key > 0 && i < ARRAY_SIZE(bindings); i++)
		for (size_t k = 0; k < ARRAY_SIZE(bindings[i].keys); k++)
			if (bindings[i].keys[k] == key)
				*command = bindings[i].command;
	return key != ERR;
}
