#include "script.h"

#include <err.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

size_t prefixed_size(const uint8_t *bytes, size_t size) {
	return size < SIZE_BYTES ? 0 : SIZE_BYTES + (size_t)(bytes[0] << 8 | bytes[1]);
}

void read_script(const char *path, struct packet *packets, size_t count) {
	struct stat file;
	int fd = open(path, O_RDONLY);
	if (fd < 0 || fstat(fd, &file) != 0) {
		err(1, "%s", path);
	}
	size_t left = (size_t)file.st_size;
	const uint8_t *bytes = mmap(NULL, left, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED) {
		err(1, "%s", path);
	}
	close(fd);
	for (size_t i = 0; i < count; i++) {
		size_t size = prefixed_size(bytes, left);
		if (size == 0 || size > left) {
			errx(1, "%s has only %zu of %zu packets", path, i, count);
		}
		packets[i] = (struct packet){bytes, size};
		bytes += size;
		left -= size;
	}
}
