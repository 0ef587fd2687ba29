// The pages of postern.internal from which a sandbox sets itself up.
#pragma once

#include "proxy/flow/site/site.hpp"

namespace postern {

Task<OwnReply> ca_certificate_page(InternalRequest request);

// The placeholders. `?trust` and `?proxy` add those variables.
Task<OwnReply> shell_env_page(InternalRequest request);
Task<OwnReply> json_env_page(InternalRequest request);
Task<OwnReply> list_env_page(InternalRequest request);

Task<OwnReply> setup_script_page(InternalRequest request);

}  // namespace postern
