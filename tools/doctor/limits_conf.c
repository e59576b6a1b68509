// SPDX-License-Identifier: MIT
/* Reads limits.conf as pam_limits does, and reports lines that do not do what they seem to. */
#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cause.h"
#include "base/proc.h"
#include "base/text.h"
#include "common/util.h"
#include "limits_conf.h"

#define MAIN_FILE "/etc/security/limits.conf"
#define FOLDER "/etc/security/limits.d"
#define BLANKS " \t\r\n\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_PROBLEMS 10

enum field {
	DOMAIN,
	TYPE,
	ITEM,
	VALUE,
	EXCESS,
	FIELDS
};

struct reader {
	struct limits_conf *conf;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
	bool names_only; /* neither groups nor the wildcard apply */

	const char *path;
	unsigned int line;
	time_t changed;
};

static char *place_of(const struct reader *reader)
{
	return plain_text("%s:%u", reader->path, reader->line);
}

static void __attribute__((format(printf, 2, 3)))
complain(const struct reader *reader, const char *fmt, ...)
{
	struct limits_conf *conf = reader->conf;
	struct conf_problem *problem;
	va_list args;

	if (conf->problem_count == MAX_PROBLEMS)
		return;
	problem = append(conf->problems, conf->problem_count);
	problem->place = place_of(reader);
	va_start(args, fmt);
	problem->text = plain_text_v(fmt, args);
	va_end(args);
}

static bool in_group(const struct reader *reader, unsigned long gid)
{
	for (int i = 0; i < reader->group_count; i++)
		if (reader->groups[i] == gid)
			return true;
	return false;
}

/* Parse a range of ids: "MIN:MAX", "MIN:", or ":ID" for a single id. @text must have a colon. */
static bool parse_range(const char *text, unsigned long *min, unsigned long *max)
{
	const char *second = strchr(text, ':') + 1;
	char *end;

	*max = ULONG_MAX;
	if (*second) {
		*max = strtoul(second, &end, 10);
		if (*end)
			return false;
	}
	if (*text == ':') {
		*min = *max;
		return *second;
	}
	*min = strtoul(text, &end, 10);
	return end != text && *end == ':';
}

static bool matches_group(const struct reader *reader, const char *name)
{
	const struct group *group;
	unsigned long min, max;

	if (!strchr(name, ':')) {
		group = getgrnam(name);
		return group && in_group(reader, group->gr_gid);
	}
	if (!parse_range(name, &min, &max))
		return false;
	/* A range is compared with the primary group alone. */
	return *name == ':' ? in_group(reader, min) : min <= reader->gid && reader->gid <= max;
}

static enum domain_rank rank_of(const struct reader *reader, const char *domain)
{
	unsigned long min, max;

	if (!strcmp(domain, reader->conf->user))
		return RANK_USER;
	if (*domain == '@')
		return !reader->names_only && matches_group(reader, domain + 1) ? RANK_GROUP :
										  RANK_NONE;
	if (!strcmp(domain, "*"))
		return reader->names_only ? RANK_NONE : RANK_WILDCARD;
	if (strchr(domain, ':') && parse_range(domain, &min, &max) && min <= reader->uid &&
	    reader->uid <= max)
		return RANK_USER;
	return RANK_NONE;
}

static bool parse_value(const struct reader *reader, const char *value, uint64_t *bytes)
{
	char *end;

	if (mrw_is_one_of(value, "unlimited infinity -1 -")) {
		*bytes = MRW_UNLIMITED;
		return true;
	}
	*bytes = strtoull(value, &end, 10);
	if (end == value) {
		complain(reader, "the line is ignored: '%.40s' is neither a number nor 'unlimited'",
			 value);
		return false;
	}
	*bytes = *bytes >= MRW_UNLIMITED / 1024 ? MRW_UNLIMITED : *bytes * 1024;
	if (*end)
		complain(reader, "values are whole KiB without a unit, so '%.40s' means %s at best",
			 value, mrw_size_text(*bytes));
	return true;
}

static bool set_limit(const struct reader *reader, struct configured_limit *limit,
		      enum domain_rank rank, uint64_t bytes)
{
	if (rank < limit->rank)
		return false;
	free(limit->place);
	*limit = (struct configured_limit){ rank, bytes, place_of(reader), reader->changed };
	return true;
}

static void check_range(const struct reader *reader, const char *domain)
{
	unsigned long min, max;

	if (!parse_range(domain + (*domain == '@'), &min, &max))
		complain(reader, "the line is ignored: '%.40s' is not 'MIN:MAX', 'MIN:' or ':ID'",
			 domain);
	else if (min > max)
		complain(reader, "the line is ignored: the range '%.40s' ends before it starts",
			 domain);
}

/* Complain if the first field of a line, which does not match this user, can match nobody. */
static void check_domain(const struct reader *reader, const char *domain)
{
	if (mrw_after_key(domain, BYTE_ORDER_MARK))
		complain(reader, "the line is ignored: it starts with a byte order mark");
	else if (*domain == '%')
		complain(reader, "the line is ignored: a group is written with '@', not '%%'");
	else if (strchr(domain, ':'))
		check_range(reader, domain);
	else if (*domain == '@' && !getgrnam(domain + 1))
		complain(reader, "the line is ignored: there is no group '%.40s'", domain + 1);
	else if (*domain != '@' && strcmp(domain, "*") != 0 && !getpwnam(domain))
		complain(reader, "the line is ignored: there is no user '%.40s'%s", domain,
			 getgrnam(domain) ? ", and a group needs '@' before it" : "");
}

static void apply_memlock(const struct reader *reader, char **fields, bool carriage_return)
{
	enum domain_rank rank = rank_of(reader, fields[DOMAIN]);
	bool soft = mrw_is_one_of(fields[TYPE], "soft -");
	bool hard = mrw_is_one_of(fields[TYPE], "hard -");
	uint64_t bytes;

	if (!soft && !hard) {
		complain(reader, "the line is ignored: '%.40s' is not 'soft', 'hard' or '-'",
			 fields[TYPE]);
		return;
	}
	if (!rank)
		check_domain(reader, fields[DOMAIN]);
	if (!parse_value(reader, fields[VALUE], &bytes))
		return;
	if (fields[EXCESS])
		complain(reader, "'%.40s' after the value is no unit or comment; the value is %s",
			 fields[EXCESS], mrw_size_text(bytes));
	else if (carriage_return && !isdigit((unsigned char)*fields[VALUE]))
		complain(reader, "the line ends in CRLF, for which newer Linux-PAM ignores it");

	/* pam_limits skips a whole '-' line if a line of higher rank has set the soft limit. */
	if (!rank || (soft && !set_limit(reader, &reader->conf->soft, rank, bytes)))
		return;
	if (hard)
		set_limit(reader, &reader->conf->hard, rank, bytes);
}

/* Whether @item looks like a misspelling of "memlock". "locks" is a real item, so it does not. */
static bool resembles_memlock(const char *item)
{
	return !mrw_is_one_of(item, "locks") &&
	       (strcasestr(item, "mem") || strcasestr(item, "lock") || strcasestr(item, "lck"));
}

/*
 * Whether a comment has a memlock rule stuck to its end. That happens when someone appends to a
 * file that lacks its final newline. We tell it from a rule that was commented out on purpose by
 * two signs: a word runs straight into the rule's first field, or "End of file" comes before it.
 */
static bool hides_glued_rule(const char *comment)
{
	char type[8], item[16];

	if (strcasestr(strstr(comment, "End of file") ?: "", "memlock"))
		return true;
	for (const char *at = comment + 1; (at = strpbrk(at, "*@")); at++)
		if ((isalnum((unsigned char)at[-1]) || at[-1] == '.') &&
		    sscanf(at, "%*s %7s %15s", type, item) == 2 &&
		    mrw_is_one_of(type, "soft hard -") && mrw_is_one_of(item, "memlock"))
			return true;
	return false;
}

static void read_line(const struct reader *reader, char *line)
{
	const char *comment = strchr(line, '#');
	char *fields[FIELDS], *rest;
	bool carriage_return, mentions_memlock;

	if (comment && hides_glued_rule(comment))
		complain(reader, "a memlock rule is ignored: it is glued to the end of a comment");
	line[strcspn(line, "#\n")] = '\0';
	carriage_return = mrw_ends_with(line, "\r");
	mentions_memlock = strcasestr(line, "memlock");
	for (int i = 0; i < FIELDS; i++)
		fields[i] = strtok_r(i ? NULL : line, BLANKS, &rest);

	if (fields[VALUE] && mrw_is_one_of(fields[ITEM], "memlock"))
		apply_memlock(reader, fields, carriage_return);
	else if (mentions_memlock)
		complain(reader, "the line is ignored: it is not 'DOMAIN TYPE memlock VALUE'");
	else if (fields[VALUE] && resembles_memlock(fields[ITEM]))
		complain(reader, "the line is ignored: '%.40s' is not 'memlock'", fields[ITEM]);
	else if (fields[TYPE] && !fields[ITEM] && *fields[TYPE] == '-' &&
		 rank_of(reader, fields[DOMAIN]) > RANK_WILDCARD)
		reader->conf->waiver = place_of(reader);
}

/* Zero bytes and bare carriage returns hide the text after them from pam_limits. */
static bool is_garbled(const struct reader *reader, const char *line, size_t len)
{
	const char *carriage_return = strchr(line, '\r');

	if (strlen(line) < len)
		complain(reader, "the file has zero bytes, as in UTF-16; save it as plain text");
	else if (carriage_return && strcasestr(carriage_return, "memlock"))
		complain(reader, "lines end in a bare CR, so they are read as one");
	else
		return false;
	return true;
}

static void warn_of_name(const struct reader *reader, char *line)
{
	line[strcspn(line, "#")] = '\0';
	if (strcasestr(line, "memlock"))
		complain(reader, "the line is ignored: the file's name does not end in .conf");
}

static int read_file(struct reader *reader, const char *path,
		     void (*use)(const struct reader *reader, char *line))
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	struct stat info;
	size_t size = 0;
	ssize_t len;
	int err;

	reader->path = path;
	reader->line = 0;
	if (!file)
		return -errno;
	reader->changed = fstat(fileno(file), &info) ? 0 : info.st_mtime;
	while (!reader->conf->waiver && (len = getline(&line, &size, file)) > 0) {
		reader->line++;
		if (use == read_line && is_garbled(reader, line, len))
			break;
		use(reader, line);
	}
	err = ferror(file) ? -errno : 0;
	free(line);
	fclose(file);
	return err;
}

static void read_system_file(struct reader *reader, const char *path)
{
	int err = read_file(reader, path, read_line);

	if (err && err != -ENOENT)
		complain(reader, "the file cannot be read (%s), so its limits are left out",
			 mrw_error_text(err));
}

static void read_system_files(struct reader *reader)
{
	glob_t found;

	read_system_file(reader, MAIN_FILE);
	if (glob(FOLDER "/*", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *path = found.gl_pathv[i];

		if (mrw_ends_with(path, ".conf"))
			read_system_file(reader, path);
		else if (!strstr(path + strlen(FOLDER), ".conf")) /* not a backup */
			read_file(reader, path, warn_of_name);
	}
	globfree(&found);
}

static void identify(struct reader *reader)
{
	const struct passwd *user = getpwuid(reader->uid);
	int count = 0;

	/* Debian's pam_limits gives root only the lines that name it. */
	reader->names_only = !reader->uid && !access("/etc/debian_version", F_OK);
	if (!user) {
		reader->conf->user = plain_text("uid %u", reader->uid);
		reader->gid = -1;
		return;
	}
	reader->conf->user = plain_text("%s", user->pw_name);
	reader->gid = user->pw_gid;
	getgrouplist(reader->conf->user, reader->gid, &(gid_t){ 0 }, &count);
	reader->groups = calloc(count, sizeof(*reader->groups));
	if (reader->groups &&
	    getgrouplist(reader->conf->user, reader->gid, reader->groups, &count) > 0)
		reader->group_count = count;
}

int limits_conf_read(struct limits_conf *conf, const char *only, uid_t uid)
{
	struct reader reader = { .conf = conf, .uid = uid };
	int err = 0;

	identify(&reader);
	if (only)
		err = read_file(&reader, only, read_line);
	else
		read_system_files(&reader);
	if (conf->waiver) {
		conf->soft.rank = RANK_NONE;
		conf->hard.rank = RANK_NONE;
	}
	free(reader.groups);
	return err;
}

void limits_conf_free(struct limits_conf *conf)
{
	for (size_t i = 0; i < conf->problem_count; i++) {
		free(conf->problems[i].place);
		free(conf->problems[i].text);
	}
	free(conf->problems);
	free(conf->soft.place);
	free(conf->hard.place);
	free(conf->waiver);
	free(conf->user);
}
