// linux/kfd_ioctl.h includes this file of libdrm, and needs nothing of it but these types.
#include <linux/types.h>
