#pragma once

#include "app/config/config.hpp"
#include "proxy/io/task.hpp"

namespace postern {

// Gives the message to the hook's command or URL, and gives its reply. Anything but a zero exit
// status or a 2xx within its time is a failure. `config` is read only before the first wait.
Task<Result<std::string>> call_hook(const HookConfig& hook, std::string message,
                                    const Config& config);

}  // namespace postern
