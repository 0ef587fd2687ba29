// The pages of postern.internal. From these a sandbox sets itself up, learns what it may do, and
// asks for more.
#pragma once

#include "proxy/flow/site/sandbox_setup.hpp"
#include "proxy/flow/site/site.hpp"

namespace postern {

// `asked` has the placeholders. `?trust` and `?proxy` add those variables.
using SetupRenderer = OwnReply(const SandboxSetup& setup, const SandboxSetup::Variables& asked);
SetupRenderer render_ca;
SetupRenderer render_known_hosts;
SetupRenderer render_exports;
SetupRenderer render_object;
SetupRenderer render_list;
SetupRenderer render_script;
SetupRenderer render_file_list;

Task<OwnReply> render_setup(InternalRequest request, SetupRenderer* render);

template <SetupRenderer* render>
Task<OwnReply> setup_page(InternalRequest request) {
  return render_setup(std::move(request), render);
}

Task<OwnReply> file_page(InternalRequest request);

// With `?json`, these two give JSON.
Task<OwnReply> rules_page(InternalRequest request);
Task<OwnReply> denials_page(InternalRequest request);

// Takes `host` and `reason` from the query or a form, and replies once the question has closed.
Task<OwnReply> ask_page(InternalRequest request);

// Takes a commit or a tag, and gives its signature.
Task<OwnReply> sign_page(InternalRequest request);

}  // namespace postern
