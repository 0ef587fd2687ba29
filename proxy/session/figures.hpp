// What the sessions of this thread have done, counted as it happens, so that a report need not add
// up each session's own.
#pragma once

#include "proxy/ipc/health_messages.hpp"

namespace postern {

inline WorkerFigures& figures_of_thread() {
  thread_local WorkerFigures figures;
  return figures;
}

}  // namespace postern
