#pragma once

// NVTX is a header of the toolkit's that small installs leave out. There are no ranges then.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace tensorbus::cuda {

#ifdef NVTX_VERSION
inline void push_range(const char* name) { nvtxRangePushA(name); }
inline void pop_range() { nvtxRangePop(); }
#else
inline void push_range(const char* /*name*/) {}
inline void pop_range() {}
#endif

}  // namespace tensorbus::cuda
