#pragma once

namespace postern {

enum class ProcessMode {
  run,    // its CA lives in memory
  serve,  // its CA is the config's, or is kept in the state directory
};

}  // namespace postern
