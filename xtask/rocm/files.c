// The first virtual GPU's files, through each of libc's ways of looking at a file. The layout is that of Linux's DRM
// and PCI subsystems.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "files.c:%d: not %s\n", __LINE__, #condition), exit(99)))

static char *format(const char *pattern, ...) {
  __builtin_va_list arguments;
  char *text;
  __builtin_va_start(arguments, pattern);
  EXPECT(vasprintf(&text, pattern, arguments) >= 0);
  return text;
}

static char *contents(const char *path) {
  char *text = calloc(1, 4096);
  FILE *file = fopen(path, "r");
  EXPECT(file && fread(text, 1, 4095, file) > 0 && fclose(file) == 0);
  return text;
}

static bool lists(const char *directory, const char *name) {
  struct dirent **entries;
  int scanned = 0, read = 0;
  for (int count = scandir(directory, &entries, nullptr, alphasort); count-- > 0;) {
    scanned += !strcmp(entries[count]->d_name, name);
  }
  DIR *stream = opendir(directory);
  for (struct dirent *entry; stream && (entry = readdir(stream));) read += !strcmp(entry->d_name, name);
  closedir(stream);
  EXPECT(scanned == read);
  return read == 1;
}

static dev_t device_number(const char *path) {
  struct stat by_path, of_link, relative, when_open, unnamed;
  struct statx extended;
  int file = open(path, O_RDWR);
  EXPECT(stat(path, &by_path) == 0 && lstat(path, &of_link) == 0 && fstatat(AT_FDCWD, path, &relative, 0) == 0);
  EXPECT(fstat(file, &when_open) == 0 && fstatat(file, "", &unnamed, AT_EMPTY_PATH) == 0 && close(file) == 0);
  struct stat all[] = {by_path, of_link, relative, when_open, unnamed};
  for (int i = 0; i < 5; i++) EXPECT(S_ISCHR(all[i].st_mode) && all[i].st_rdev == by_path.st_rdev);
  EXPECT(statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &extended) == 0 && S_ISCHR(extended.stx_mode));
  EXPECT(makedev(extended.stx_rdev_major, extended.stx_rdev_minor) == by_path.st_rdev);
  EXPECT(access(path, R_OK | W_OK) == 0 && faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) == 0);
  EXPECT(!strcmp(realpath(path, nullptr), path));
  return by_path.st_rdev;
}

int main(void) {
  int number = atoi(strchr(strstr(contents("/sys/class/kfd/kfd/topology/nodes/1/properties"), "drm_render_minor"), ' '));
  char *node = format("renderD%d", number);
  device_number("/dev/kfd");
  EXPECT(device_number(format("/dev/dri/%s", node)) == makedev(226, number));
  EXPECT(lists("/dev/dri", node) && lists("/sys/class/drm", node));
  EXPECT(lists("/dev/dri/..", "null") && access("/sys/class//kfd/./kfd", F_OK) == 0);
  EXPECT(access("/dev/dxg", F_OK) == -1 && errno == ENOENT);

  char *device = realpath(format("/sys/class/drm/%s/device", node), nullptr), link[PATH_MAX] = "";
  EXPECT(device && !strncmp(device, "/sys/devices/pci", 16));
  EXPECT(!strcmp(device, realpath(format("/sys/dev/char/226:%d/device", number), nullptr)));
  EXPECT(!strcmp(device, realpath(format("/sys/bus/pci/devices/%s", basename(device)), nullptr)));
  EXPECT(readlink(format("%s/driver", device), link, sizeof link) > 0 && !strcmp(basename(link), "amdgpu"));
  EXPECT(!fopen(format("%s/vendor", device), "w") && errno == EACCES);
  EXPECT(!strcmp(contents(format("%s/vendor", device)), "0x1002\n"));
  EXPECT(!strcmp(contents(format("%s/mem_info_vram_total", device)), "68719476736\n"));

  glob_t found;
  EXPECT(glob(format("/sys/class/drm/*%d/device/drm/card*/dev", number), 0, nullptr, &found) == 0 && found.gl_pathc == 1);
  int folder = open(device, O_RDONLY | O_DIRECTORY);
  EXPECT(faccessat(folder, "class", R_OK, 0) == 0);

  // A sensor is absent without a word. Any other attribute that is missing is named.
  EXPECT(!fopen(format("%s/gpu_busy_percent", device), "r") && errno == ENOENT);
  EXPECT(!fopen(format("%s/resource0", device), "r") && errno == ENOENT);
  puts("ok");
}
