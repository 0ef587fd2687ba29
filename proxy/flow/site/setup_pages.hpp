// The pages of postern.internal from which a sandbox sets itself up.
#pragma once

#include "proxy/flow/site/site.hpp"

namespace postern {

Task<InternalReply> ca_certificate_page(InternalRequest request);

// The placeholders. `?trust` and `?proxy` add those variables.
Task<InternalReply> shell_env_page(InternalRequest request);
Task<InternalReply> json_env_page(InternalRequest request);
Task<InternalReply> list_env_page(InternalRequest request);

Task<InternalReply> setup_script_page(InternalRequest request);

}  // namespace postern
