/* process.c: reading a process's files in /proc. */
#include "process.h"

#include <stdio.h>
#include <sys/stat.h>

#include "text.h"

char *rs_process_read_file(pid_t pid, const char *name, size_t *length)
{
	char *path = rs_text_format("/proc/%d/%s", pid, name);
	FILE *file = fopen(path, "re");
	size_t size = 4096;
	char *text = rs_allocate(size, 1);

	free(path);
	*length = 0;
	if (!file)
		return text;
	while ((*length += fread(text + *length, 1, size - *length, file)) == size)
		text = rs_reallocate(text, size *= 2, 1);
	text[*length] = '\0';
	fclose(file);
	return text;
}

bool rs_process_read(pid_t pid, struct rs_process *process)
{
	size_t length;
	char *text = rs_process_read_file(pid, "stat", &length);
	char *folder = rs_text_format("/proc/%d", pid);
	/* The name may hold anything, brackets too. */
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	struct stat status;
	bool found =
		open && close > open && strlen(close) > strlen(") S ") && !stat(folder, &status);

	*process = (struct rs_process){ 0 };
	if (found) {
		snprintf(process->command, sizeof(process->command), "%.*s",
			 (int)(close - open - 1), open + 1);
		process->state = close[strlen(") ")];
		process->parent = (pid_t)strtol(close + strlen(") S "), NULL, 10);
		process->user = status.st_uid;
	}
	free(folder);
	free(text);
	return found;
}

void rs_process_read_launch(pid_t pid, struct rs_launch *launch)
{
	size_t length, count = 0;
	char *text = rs_process_read_file(pid, "environ", &length);
	char **environment = rs_allocate(length + 1, sizeof(char *));

	for (char *at = text; at < text + length; at += strlen(at) + 1)
		environment[count++] = at;
	rs_launch_read(launch, environment);
	free(environment);
	free(text);
}
