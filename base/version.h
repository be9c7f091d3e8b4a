/* base/version.h: the release. */
#pragma once

#define GPUPACK_VERSION "0.1.0"
