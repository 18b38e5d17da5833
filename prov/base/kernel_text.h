/* kernel_text.h: reading a short file of /proc or /sys. */
#ifndef RS_BASE_KERNEL_TEXT_H
#define RS_BASE_KERNEL_TEXT_H

#include <fcntl.h>
#include <unistd.h>

/* Returns @text, which holds as much of the file as fits, or nothing if it cannot be read. */
static inline char *rs_kernel_text(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[length > 0 ? length : 0] = '\0';
	return text;
}

#endif
